// All that the page knows, and the part of it that survives a reload.

/* global render */
/* exported MAX_ENTRIES, state, update, restoreChoices, chosen, chosenFormat, addEntry, clearList */
/* exported pause */

/**
 * @typedef {object} Destination As `GET /destinations` describes it.
 * @property {string} id
 * @property {"topic" | "queue"} type
 * @property {boolean} publish
 * @property {boolean} subscribe
 * @property {"default" | "raw" | "symbol"} factory
 * @property {string[]} topics
 *
 * @typedef {object} Entry A row of the list.
 * @property {"received" | "symbol" | "sent" | "gap"} kind
 * @property {string} text The JSON of a received message or Symbol event, or else plain text.
 * @property {number} time
 * @property {string} topic The topic that was chosen at that time.
 * @property {string} [format] How a sent message was sent.
 *
 * @typedef {"connecting" | "live" | "retrying" | "stopped" | "refused" | "needs-token"
 *   | "needs-consent" | "publish-only"} Phase
 * @typedef {typeof state.choices} Choices
 * @typedef {{tone: "plain" | "good" | "warn" | "bad", text: string}} Notice
 */

const MAX_ENTRIES = 500;
const MAX_CHARACTERS = 8_000_000;
/** After a frame the page rests this many times as long as the frame took, up to a limit. */
const [REST_FACTOR, MAX_REST_MS] = [2, 500];

const state = {
  /** What the user has chosen. Consent to take a queue's jobs is never among these. */
  choices: {
    destination: "",
    topic: "",
    stopped: false,
    body: '{"hello": "world"}',
    /** "json", "text", or empty for the destination's default. */
    format: "",
    token: "",
  },
  /** @type {Destination[]} */
  destinations: [],
  /** @type {Phase} */
  phase: "connecting",
  /** Why the page is not watching, in the phases that have a cause. */
  problem: "",
  /** Where an event stream resumes. A WebSocket has no such place. */
  lastEventId: "",
  /** @type {Entry[]} The latest entries, oldest first. */
  entries: [],
  characters: 0,
  /** How many received messages have made way for newer ones. */
  dropped: 0,
  /** @type {Entry[]} The list, newest first, which stays as it is while someone reads. */
  shown: [],
  /** How many messages have come since then. */
  unseen: 0,
  isPublishing: false,
  /** @type {Notice | undefined} What became of the last message that was published. */
  outcome: undefined,
};

let [isRenderDue, isRendering] = [false, false];

/**
 * Changes the state. However many changes there are, the page is rendered at most once a frame.
 * @param {Partial<Omit<typeof state, "choices">> & {choices?: Partial<Choices>}} change
 */
function update({ choices, ...others } = {}) {
  Object.assign(state, others);
  if (choices) saveChoices(Object.assign(state.choices, choices));
  isRenderDue = true;
  if (!isRendering) renderWhileDue();
}

/** The rests leave a slow device the time to receive, so that it does not fall behind. */
async function renderWhileDue() {
  isRendering = true;
  try {
    while (isRenderDue) {
      await new Promise(requestAnimationFrame);
      const start = performance.now();
      isRenderDue = false;
      render();
      // The browser lays the page out and paints it before this ends.
      await pause(0);
      await pause(Math.min(REST_FACTOR * (performance.now() - start), MAX_REST_MS));
    }
  } finally {
    isRendering = false;
  }
}

/** @param {number} ms */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {Choices} choices */
function saveChoices(choices) {
  try {
    sessionStorage.setItem("fanpipe-gateway", JSON.stringify(choices));
  } catch {
    // Storage may be full or forbidden, and the page works without it.
  }
}

function restoreChoices() {
  try {
    update({ choices: JSON.parse(sessionStorage.getItem("fanpipe-gateway") ?? "{}") });
  } catch {
    // The defaults will do.
  }
}

/** The chosen destination, if the gateway serves it. No other is ever used in its place. */
function chosen() {
  return state.destinations.find(({ id }) => id === state.choices.destination);
}

function chosenFormat() {
  return state.choices.format || (chosen()?.factory === "raw" ? "text" : "json");
}

/**
 * @param {Entry["kind"]} kind
 * @param {string} text
 * @param {Partial<Pick<Entry, "topic" | "format">>} details
 */
function addEntry(kind, text, details = {}) {
  const { entries } = state;
  entries.push({ kind, text, time: Date.now(), topic: "", ...details });
  state.characters += text.length;
  if (kind !== "gap") state.unseen += 1;
  const isFull = () => entries.length > MAX_ENTRIES || state.characters > MAX_CHARACTERS;
  while (entries.length > 1 && isFull()) {
    const [oldest] = entries.splice(0, 1);
    state.characters -= oldest.text.length;
    if (!["gap", "sent"].includes(oldest.kind)) state.dropped += 1;
  }
  update();
}

function clearList() {
  update({ entries: [], shown: [], characters: 0, dropped: 0, lastEventId: "" });
}
