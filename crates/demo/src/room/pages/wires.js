// The wires on the teacher's page, and the deliveries that travel along them.
/* global query, drawTag */
/* exported drawWires, animateMoves */

/** @typedef {{x: number, y: number}} Point */

const TRAVEL_MS = 900;
/** The server reports ten times a second, and a report's deliveries are spread over that time. */
const REPORT_MS = 100;
/** A flood is shown by a sample, because more than this is neither readable nor smooth. */
const MOST_PER_REPORT = 3;
const MOST_TRAVELLERS = 30;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

/**
 * A point half way down an element, in the coordinates of the pipeline.
 * @param {Element} element @param {number} across 0 is its left edge, and 1 its right.
 * @returns {Point}
 */
function pointOn(element, across) {
  const [box, origin] = [element, query("#pipeline")].map((each) => each.getBoundingClientRect());
  return { x: box.x + box.width * across - origin.x, y: box.y + box.height / 2 - origin.y };
}

/** An SVG path that passes level through each point. @param {Point[]} points */
function pathThrough(...points) {
  const steps = points.map(({ x, y }, index) => {
    if (index === 0) return `M${x},${y}`;
    const before = points[index - 1];
    const middle = (before.x + x) / 2;
    return `C${middle},${before.y} ${middle},${y} ${x},${y}`;
  });
  return steps.join("");
}

/** Joins the device to each producer, and to each row of people. */
function drawWires() {
  const [inlet, outlet] = [0, 1].map((across) => pointOn(query("#device"), across));
  const columns = Number(query("#people").style.getPropertyValue("--columns"));
  const rowStarts = [...query("#people").children].filter((_, index) => index % columns === 0);
  const wires = [
    ...[...query("#producers").children].map((card) => pathThrough(pointOn(card, 1), inlet)),
    ...rowStarts.map((card) => pathThrough(outlet, pointOn(card, 0))),
  ];
  query("#wires").setAttribute("d", wires.join(""));
}

/** Moves each sender's tag through the device to the receiver. @param {Move[]} moves */
function animateMoves(moves) {
  const layer = query("#travellers");
  if (reducedMotion.matches || document.hidden || layer.children.length > MOST_TRAVELLERS) return;
  const [inlet, outlet] = [0, 1].map((across) => pointOn(query("#device"), across));
  const rowStart = pointOn(query("#people"), 0).x;
  const travellers = moves.slice(-MOST_PER_REPORT).flatMap(({ from, to }, index, sample) => {
    const receiver = query(`#people [data-owner="${to}"] .tag`);
    if (!receiver) return [];
    const sender = query(`#producers [data-owner="${from}"]`) ?? query("#more-producers");
    const end = pointOn(receiver, 0.5);
    const path = pathThrough(pointOn(sender, 1), inlet, outlet, { x: rowStart, y: end.y }, end);
    const traveller = document.createElement("span");
    traveller.className = "tag";
    drawTag(traveller, from);
    traveller.style.offsetPath = `path("${path}")`;
    const frames = { offsetDistance: ["0%", "100%"], opacity: [1, 1] };
    const timing = { duration: TRAVEL_MS, delay: (REPORT_MS * index) / sample.length };
    traveller.animate(frames, timing).onfinish = () => traveller.remove();
    return [traveller];
  });
  layer.append(...travellers);
}
