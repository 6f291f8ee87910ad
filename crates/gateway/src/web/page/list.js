// The list of messages. It holds still while someone reads it, and it shows the newest messages
// first when it cannot draw them all.

/* global state, update, chosen, matchesTopic, element, create, createRow */
/* exported renderList, showNewest, counted */

/** A row is slow to draw, so the rest wait for a later frame, if there is time for them then. */
const ROWS_PER_FRAME = 20;

const messages = element("messages");

/** @type {Map<Entry, HTMLElement>} */
const rows = new Map();

/** @returns {number} How many of the list's messages have no row. */
function renderList() {
  const isHeld = state.shown.length > 0 && isBeingRead();
  if (!isHeld) Object.assign(state, { shown: entriesToShow(), unseen: 0 });
  const shown = new Set(state.shown);
  for (const [entry, row] of rows) {
    if (shown.has(entry)) continue;
    row.remove();
    rows.delete(entry);
  }

  const missing = (isHeld ? belowTheScreen() : state.shown).filter((entry) => !rows.has(entry));
  for (const entry of missing.slice(0, ROWS_PER_FRAME)) rows.set(entry, createRow(entry));
  if (missing.length > ROWS_PER_FRAME) update();
  return placeRows();
}

/** The entries of the chosen topic, newest first. */
function entriesToShow() {
  const destination = chosen();
  const topic = destination?.type === "topic" && destination.subscribe ? state.choices.topic : "";
  const entries = state.entries.filter((each) => each.kind === "gap" || matchesTopic(each, topic));
  // A gap is worth marking only after a message.
  const isWorthShowing = (/** @type {Entry} */ { kind }, /** @type {number} */ at) =>
    kind !== "gap" || (at > 0 && entries[at - 1].kind !== "gap");
  return entries.filter(isWorthShowing).reverse();
}

/** The entries whose rows can be added without moving any that is being read. */
function belowTheScreen() {
  const { bottom } = messages.getBoundingClientRect();
  const inSight = state.shown.map(
    (entry) => (rows.get(entry)?.getBoundingClientRect().top ?? bottom) < bottom,
  );
  return state.shown.slice(inSight.lastIndexOf(true) + 1);
}

/** Puts the new rows in their places, with a note wherever some are missing, and counts those. */
function placeRows() {
  for (const note of messages.querySelectorAll(".skipped")) note.remove();
  let next = messages.firstElementChild;
  let [skipped, total] = [0, 0];
  const noteSkipped = () => {
    const text = `${counted(skipped)} skipped to keep up.`;
    if (skipped) messages.insertBefore(create("li", "gap skipped", text), next);
    [skipped, total] = [0, total + skipped];
  };
  for (const entry of state.shown) {
    const row = rows.get(entry);
    if (!row) {
      if (entry.kind !== "gap") skipped += 1;
      continue;
    }
    noteSkipped();
    if (row === next) next = row.nextElementSibling;
    else messages.insertBefore(row, next);
  }
  noteSkipped();
  return total;
}

/** @param {number} count */
function counted(count) {
  const noun = chosen()?.type === "queue" ? "job" : "message";
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

function isBeingRead() {
  const selection = getSelection();
  return (
    messages.scrollTop > 0 ||
    messages.querySelector("[open], :active, :focus-visible") !== null ||
    (selection?.type === "Range" && messages.contains(selection.anchorNode))
  );
}

/** Undoes all that holds the list still. */
function showNewest() {
  for (const details of messages.querySelectorAll("details")) details.open = false;
  if (messages.contains(getSelection()?.anchorNode ?? null)) getSelection()?.removeAllRanges();
  messages.scrollTop = 0;
  update();
}
