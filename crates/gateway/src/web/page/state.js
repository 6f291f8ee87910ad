// All that the page knows, and the part of it that survives a reload.

/* global render */
/* exported MAX_ENTRIES, state, update, restoreChoices, chosen, chosenFormat, addEntry, clearList */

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
 * @property {number} number Its place among all the entries so far.
 *
 * @typedef {"connecting" | "live" | "retrying" | "stopped" | "refused" | "needs-token"
 *   | "needs-consent" | "publish-only"} Phase
 * @typedef {typeof state.choices} Choices
 * @typedef {{tone: "plain" | "good" | "warn" | "bad", text: string}} Notice
 */

const MAX_ENTRIES = 500;
const MAX_CHARACTERS = 8_000_000;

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
  /** @type {Entry[]} The latest entries, oldest first. */
  entries: [],
  entryCount: 0,
  characters: 0,
  /** @type {Entry[]} The entries on the screen, which stay as they are while someone reads. */
  shown: [],
  isPublishing: false,
  /** @type {Notice | undefined} What became of the last message that was published. */
  outcome: undefined,
};

let isRenderDue = false;

/**
 * Changes the state. However many changes there are, the page is rendered once for each frame.
 * @param {Partial<Omit<typeof state, "choices">> & {choices?: Partial<Choices>}} change
 */
function update({ choices, ...others } = {}) {
  Object.assign(state, others);
  if (choices) saveChoices(Object.assign(state.choices, choices));
  if (isRenderDue) return;
  isRenderDue = true;
  requestAnimationFrame(() => {
    isRenderDue = false;
    render();
  });
}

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
 */
function addEntry(kind, text) {
  const { entries } = state;
  entries.push({ kind, text, time: Date.now(), number: ++state.entryCount });
  state.characters += text.length;
  const isFull = () => entries.length > MAX_ENTRIES || state.characters > MAX_CHARACTERS;
  while (entries.length > 1 && isFull()) state.characters -= entries.shift()?.text.length ?? 0;
  update();
}

function clearList() {
  update({ entries: [], shown: [], characters: 0 });
}
