// Draws the producers, the device and the people on the teacher's page.
/* global query, write, show, drawList, drawTag, drawGauge, plural */
/* exported drawProducers, drawDevice, drawPeople */

/**
 * @typedef {{tag: string, name: string, queue: number, sent: number}} Producer
 * @typedef {{id: number, tag: string, name: string, status: "here" | "away" | "crashed",
 *   holding: boolean, pile: number, dealt: number, done: number, lost: number}} Person
 * @typedef {{id: number, from: string, to: string}} Move
 * @typedef {{from: string, to: string, text: string, fate: Fate}} Message
 * @typedef {{mode: Mode, round: number, flow: boolean, flood: boolean, rate: number, mark: number,
 *   producers: Producer[], device: {queue: number, in_sockets: number}, people: Person[],
 *   sent: number, waiting: number, held: number, done: number, lost: number, returned: number,
 *   full: boolean, moves: Move[], messages: Message[],
 *   commands: {what: string, command: string}[]}} Classroom
 */

const MOST_PRODUCERS = 5;
/** With more people than this, their cards take the dense form. */
const CROWD = 24;
/** The width and height that a person's card needs, in units of its text size. */
const CARD = { roomy: [11.5, 3.1], dense: [5.2, 2.6] };

/**
 * @param {HTMLElement} card @param {{tag: string, name: string}} owner @param {number} size
 * @param {number} mark @param {string} note
 */
function drawCard(card, { tag, name }, size, mark, note) {
  card.dataset.owner = tag;
  card.classList.toggle("empty", size === 0);
  card.classList.toggle("full", size >= mark);
  drawTag(query(".tag", card), tag);
  drawGauge(query(".gauge", card), size, mark);
  write(".name", name, card);
  write(".size", size < 1000 ? size : `${Math.floor(size / 1000)}k`, card);
  write(".note", note, card);
}

/** @param {Classroom} room */
function drawProducers({ producers, mark, messages }) {
  // The flow and the flood come first, and always stay. The other places go to the latest senders.
  const senders = messages.map(({ from }) => from);
  const others = producers.slice(2);
  others.sort((a, b) => senders.lastIndexOf(b.tag) - senders.lastIndexOf(a.tag));
  const hidden = others.slice(MOST_PRODUCERS - 2);
  const shown = producers.filter((producer) => !hidden.includes(producer));
  write("#more-producers", hidden.length ? `+${hidden.length} more` : "");
  drawList("#producers", shown, (card, producer) => {
    drawCard(card, producer, producer.queue, mark, `${producer.sent} sent`);
  });
}

/** @param {Classroom} room */
function drawDevice({ device, mode, mark }) {
  show("#device .gauge", mode === "plain");
  drawGauge(query("#device .gauge"), device.queue, mark);
  write("#device-queue", mode === "plain" ? `${device.queue} queued` : "no queue");
  write("#in-sockets", device.in_sockets ? `${device.in_sockets} in socket buffers` : "");
}

/** @param {Classroom} room */
function drawPeople({ people, mark, moves }) {
  const isCrowd = people.length > CROWD;
  const dealt = people.reduce((sum, person) => sum + person.dealt, 0);
  write("#headcount", describeHeadcount(people));
  const legend = `Bar: pile, mark at ${mark} · %: share of jobs · Ring: busy`;
  write("#legend", people.length ? `${legend} · Click a card to remove someone` : "");
  query("#pipeline").classList.toggle("crowded", people.length > 6);
  query("#people").classList.toggle("dense", isCrowd);
  arrange(people.length, isCrowd ? CARD.dense : CARD.roomy);

  drawList("#people", people, (card, person) => {
    const { status, lost } = person;
    const percent = (100 * person.dealt) / (dealt || 1);
    const share = `${percent.toFixed(isCrowd && percent < 10 ? 1 : 0)}%`;
    const notes = { here: share, away: "away", crashed: isCrowd ? share : "crashed" };
    drawCard(card, person, person.pile, mark, notes[status]);
    if (status === "crashed") write(".size", isCrowd ? "✕" : `${lost} lost`, card);
    card.classList.toggle("away", status === "away");
    card.classList.toggle("crashed", status === "crashed");
    card.classList.toggle("holding", person.holding);
    card.classList.toggle("latest", person.tag === moves.at(-1)?.to);
  });

  // A crowd's names are too small for the back row, so the one that matters is repeated.
  const [slowest] = [...people].sort((a, b) => b.pile - a.pile);
  show("#largest", slowest?.pile);
  write("#largest .typed", slowest?.name ?? "");
  if (!slowest) return;
  drawTag(query("#largest .tag"), slowest.tag);
  write("#largest b", slowest.pile);
}

/** @param {Person[]} people */
function describeHeadcount(people) {
  if (!people.length) return "Nobody has joined yet";
  const crashed = people.filter(({ status }) => status === "crashed").length;
  return plural(people.length - crashed, "consumer") + (crashed ? `, ${crashed} crashed` : "");
}

/**
 * Chooses the number of columns that gives the largest text.
 * @param {number} count @param {number[]} card
 */
function arrange(count, [cardWidth, cardHeight]) {
  const grid = query("#people");
  const { width, height } = grid.getBoundingClientRect();
  const largestText = 2.2 * parseFloat(getComputedStyle(document.documentElement).fontSize);
  let best = { columns: 1, rowHeight: 0, text: 0 };
  for (let columns = 1; columns <= count; columns++) {
    const rowHeight = height / Math.ceil(count / columns);
    const text = Math.min(width / columns / cardWidth, rowHeight / cardHeight, largestText);
    if (text > best.text) best = { columns, rowHeight, text };
  }
  grid.style.setProperty("--columns", String(best.columns));
  grid.style.setProperty("--height", `${Math.min(best.rowHeight, best.text * cardHeight * 1.3)}px`);
  for (const part of [grid, query("#travellers")]) part.style.fontSize = `${best.text}px`;
}
