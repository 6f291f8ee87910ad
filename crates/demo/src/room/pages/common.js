// The drawing that both pages share.
/* exported query, write, show, drawList, drawTag, drawGauge, plural, stored, store */
/* exported confirmed, dismiss */

/** @typedef {"plain" | "auto"} Mode */
/** @typedef {"waiting" | "held" | "done" | "lost" | "cleared"} Fate */

/** @type {(selector: string, within?: ParentNode) => HTMLElement} */
const query = (selector, within = document) =>
  /** @type {HTMLElement} */ (within.querySelector(selector));

/**
 * Sets an element's text. Text that is already right is left alone, which spares the browser a
 * layout and a screen reader a repetition.
 * @param {string} selector @param {string | number} text @param {ParentNode} [within]
 */
function write(selector, text, within) {
  const element = query(selector, within);
  if (element.textContent !== String(text)) element.textContent = String(text);
}

/** @param {string} selector @param {unknown} visible @param {ParentNode} [within] */
function show(selector, visible, within) {
  query(selector, within).toggleAttribute("hidden", !visible);
}

/**
 * Gives a list one child for each item. The list `#name` copies the template `#name-item`.
 * @template T
 * @param {string} selector @param {T[]} items @param {(child: HTMLElement, item: T) => void} draw
 */
function drawList(selector, items, draw) {
  const list = query(selector);
  const { content } = /** @type {HTMLTemplateElement} */ (query(`${selector}-item`));
  while (list.children.length > items.length) list.lastElementChild?.remove();
  while (list.children.length < items.length) list.append(query("*", content).cloneNode(true));
  items.forEach((item, index) => draw(/** @type {HTMLElement} */ (list.children[index]), item));
}

/** @param {HTMLElement} element @param {string} tag */
function drawTag(element, tag) {
  if (element.dataset.tag === tag) return;
  // Steps of the golden angle keep the hues of neighbouring numbers far apart.
  const numbered = `hsl(${Number(tag) * 137.5 - 110} 85% 72%)`;
  const colour = { P: "#f4f7fc", F: "#7cc4ff", "?": "#b0bdd4" }[tag] ?? numbered;
  element.style.setProperty("--colour", colour);
  element.dataset.tag = element.textContent = tag;
}

/** @param {HTMLElement} gauge @param {number} size @param {number} mark */
function drawGauge(gauge, size, mark) {
  gauge.style.setProperty("--filled", String(Math.min(size / mark, 1)));
  // The part beyond the mark grows ever more slowly, so that any size fits.
  gauge.style.setProperty("--beyond", String(1 - mark / Math.max(size, mark)));
  gauge.classList.toggle("full", size >= mark);
}

/** @type {(count: number, noun: string) => string} */
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Opens a dialog, and resolves to the value of the button that closed it, or to "".
 * @param {string} selector @returns {Promise<string>}
 */
function confirmed(selector) {
  const dialog = /** @type {HTMLDialogElement} */ (query(selector));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

/** Closes a dialog without an answer. @param {string} selector */
function dismiss(selector) {
  /** @type {HTMLDialogElement} */ (query(selector)).close();
}

/** @typedef {"localStorage" | "sessionStorage"} Place */

/** A browser that blocks storage throws, and then nothing is stored.
 * @param {Place} place @param {string} key */
function stored(place, key) {
  try {
    return window[place].getItem(key) ?? "";
  } catch {
    return "";
  }
}

/** @param {Place} place @param {string} key @param {string} value */
function store(place, key, value) {
  try {
    window[place].setItem(key, value);
  } catch {
    // The page still works, until it is reloaded.
  }
}
