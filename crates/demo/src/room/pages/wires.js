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
const CURVE_STEPS = 20;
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

/**
 * Points along a curve that leaves one point level, and arrives level at another.
 * @param {Point} from @param {Point} to @returns {Point[]}
 */
function curve(from, to) {
  return Array.from({ length: CURVE_STEPS + 1 }, (_, step) => {
    const across = step / CURVE_STEPS;
    const down = (1 - Math.cos(across * Math.PI)) / 2;
    return { x: from.x + (to.x - from.x) * across, y: from.y + (to.y - from.y) * down };
  });
}

/** Joins the device to each producer, and to each row of people. */
function drawWires() {
  const [inlet, outlet] = [0, 1].map((across) => pointOn(query("#device"), across));
  const columns = Number(query("#people").style.getPropertyValue("--columns"));
  const rowStarts = [...query("#people").children].filter((_, index) => index % columns === 0);
  const wires = [
    ...[...query("#producers").children].map((card) => curve(pointOn(card, 1), inlet)),
    ...rowStarts.map((card) => curve(outlet, pointOn(card, 0))),
  ];
  const path = wires.map((points) => `M${points.map(({ x, y }) => `${x},${y}`).join(" ")}`);
  query("#wires").setAttribute("d", path.join(""));
}

/** Moves each sender's tag through the device to the receiver. @param {Move[]} moves */
function animateMoves(moves) {
  const layer = query("#travellers");
  if (reducedMotion.matches || layer.children.length > MOST_TRAVELLERS) return;
  const [inlet, outlet] = [0, 1].map((across) => pointOn(query("#device"), across));
  const rowStart = pointOn(query("#people"), 0).x;
  const travellers = moves.slice(-MOST_PER_REPORT).flatMap(({ from, to }, index, sample) => {
    const receiver = query(`#people [data-owner="${to}"]`);
    if (!receiver) return [];
    const sender = query(`#producers [data-owner="${from}"]`) ?? query("#more-producers");
    // A job passes other people at the height of their bars, which leaves their tags in view.
    const { y } = pointOn(query(".gauge", receiver), 0);
    const end = pointOn(query(".tag", receiver), 0.5);
    const toPerson = [...curve(outlet, { x: rowStart, y }), { x: pointOn(receiver, 0).x, y }, end];
    const toDevice = curve(pointOn(sender, 1), inlet);
    const points = [...toDevice, ...toPerson];
    // The browser animates a transform without drawing the page again. The offsets keep the speed
    // from left to right even.
    const frames = points.map(({ x, y }) => ({
      transform: `translate(${x}px, ${y}px)`,
      opacity: 1,
      offset: (x - points[0].x) / (end.x - points[0].x),
    }));
    const traveller = document.createElement("span");
    traveller.className = "tag";
    drawTag(traveller, from);
    // Just before and after its animation, the tag must not show in the corner of the layer.
    traveller.style.transform = frames[0].transform;
    const delay = (REPORT_MS * index) / sample.length;
    const animation = traveller.animate(frames, { duration: TRAVEL_MS, delay, fill: "forwards" });
    animation.onfinish = () => traveller.remove();
    return [traveller];
  });
  layer.append(...travellers);
}
