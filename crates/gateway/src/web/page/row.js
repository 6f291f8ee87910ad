// One row of the list: a summary that unfolds to the whole message.

/* global describe, indent */
/* exported element, create, createRow */

const MAX_SUMMARY_LENGTH = 400;
const MAX_BODY_LENGTH = 100_000;
const MAX_FIELDS = 1000;
const COPIED_MS = 2000;

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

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

/** @param {Entry} entry */
function createRow(entry) {
  const stamp = create("time", "", clock.format(entry.time));
  if (entry.kind === "gap") return create("li", "gap", stamp, entry.text);

  const description = describe(entry);
  const { tag, format, summary } = description;
  const heading = create("summary", "", stamp);
  if (tag) heading.append(create("span", "tag", shorten(tag, MAX_SUMMARY_LENGTH)));
  // Without this, the text 123 would look like the number.
  if (format !== "json") heading.append(create("span", "format", format));
  heading.append(create("span", "summary", shorten(summary, MAX_SUMMARY_LENGTH)));
  const details = create("details", "", heading);
  // Few rows are ever unfolded, so their contents are made only then.
  details.addEventListener("toggle", () => details.append(unfold(description)), { once: true });
  return create("li", entry.kind, details);
}

/** @param {Description} description */
function unfold({ format, body, fields }) {
  const list = create("dl", "");
  for (const [name, value] of fields.slice(0, MAX_FIELDS)) {
    list.append(create("dt", "", name), create("dd", "", shorten(value, MAX_BODY_LENGTH)));
  }
  if (fields.length > MAX_FIELDS) list.append(create("dt", "", "…"), create("dd", ""));

  const text = format === "json" ? indent(body, MAX_BODY_LENGTH) : body;
  const button = create("button", "copy", "Copy");
  button.setAttribute("aria-live", "polite");
  button.onclick = () => {
    button.textContent = copyText(body, button) ? "Copied" : "Not copied";
    setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  };
  return create("div", "whole", button, list, create("pre", "", shorten(text, MAX_BODY_LENGTH)));
}

/**
 * `navigator.clipboard` is of no use here, because a phone that reaches the gateway over plain HTTP
 * does not have it.
 * @param {string} text
 * @param {HTMLElement} button
 */
function copyText(text, button) {
  // Safari copies only while something is selected.
  getSelection()?.selectAllChildren(button);
  document.oncopy = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  const isCopied = document.execCommand("copy");
  document.oncopy = null;
  getSelection()?.removeAllRanges();
  return isCopied;
}

/** @type {(text: string, length: number) => string} */
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
