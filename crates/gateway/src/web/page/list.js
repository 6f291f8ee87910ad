// The list of messages, which holds still while someone reads it.

/* global state, update, describeMessage, asText */
/* exported element, create, renderList, showNewest */

const MAX_SUMMARY_LENGTH = 400;
const MAX_FIELD_LENGTH = 100_000;
const MAX_FIELDS = 1000;

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

const messages = element("messages");
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

/** @type {Map<Entry, HTMLElement>} */
const rows = new Map();

/**
 * Strings become text nodes here, so nothing that a user wrote is ever read as HTML.
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function create(tag, className, ...children) {
  const created = Object.assign(document.createElement(tag), className ? { className } : {});
  created.append(...children);
  return created;
}

function renderList() {
  if (!state.shown.length || !isBeingRead()) state.shown = [...state.entries];
  const shown = new Set(state.shown);
  for (const [entry, row] of rows) {
    if (shown.has(entry)) continue;
    row.remove();
    rows.delete(entry);
  }
  for (const entry of shown) {
    if (rows.has(entry)) continue;
    const row = createRow(entry);
    rows.set(entry, row);
    messages.prepend(row);
  }
  const waiting = state.entryCount - (state.shown.at(-1)?.number ?? state.entryCount);
  element("newest").hidden = !waiting;
  element("newest").textContent = `↑ ${waiting.toLocaleString()} new`;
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

/** @param {Entry} entry */
function createRow({ kind, text, time }) {
  const stamp = create("time", "", clock.format(time));
  if (kind === "gap") return create("li", kind, stamp, text);

  /** @type {Description} */
  const { tag, summary, fields } =
    kind === "sent"
      ? { tag: "sent", summary: text, fields: [["body", text]] }
      : describeMessage(text, kind === "symbol");
  const heading = create("summary", "", stamp);
  if (tag) heading.append(create("span", "tag", shorten(tag, MAX_SUMMARY_LENGTH)));
  heading.append(create("span", "summary", shorten(summary, MAX_SUMMARY_LENGTH)));
  const details = create("details", "", heading);
  // Few rows are ever unfolded, so their fields are made only then.
  details.addEventListener("toggle", () => details.append(createFields(fields)), { once: true });
  return create("li", kind, details);
}

/** @param {Description["fields"]} fields */
function createFields(fields) {
  const list = create("dl", "");
  for (const [name, value] of fields.slice(0, MAX_FIELDS)) {
    const text = shorten(asText(value, 2), MAX_FIELD_LENGTH);
    list.append(create("dt", "", name), create("dd", "", text));
  }
  if (fields.length > MAX_FIELDS) list.append(create("dt", "", "…"), create("dd", ""));
  return list;
}

/** @type {(text: string, length: number) => string} */
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
