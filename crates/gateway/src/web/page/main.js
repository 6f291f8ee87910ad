// What each control does.

/* global state, update, restoreChoices, clearList, watch, setStopped, publish */
/* global element, showNewest, isWatching, chosen */

/** The pause in typing after which the page subscribes to the new topic. */
const TYPING_MS = 250;
/** A second tap on a button within this time is part of a double tap. */
const DOUBLE_TAP_MS = 500;

/** @type {{target: EventTarget | null, timeStamp: number} | undefined} */
let lastTap;

/**
 * Makes a double click, a double tap or a held key press a button once.
 * @param {MouseEvent} event
 */
function ignoreRepeatedTap(event) {
  const { target, timeStamp, detail } = event;
  const isSoon = detail > 1 || timeStamp - (lastTap?.timeStamp ?? 0) < DOUBLE_TAP_MS;
  if (target instanceof HTMLButtonElement && target === lastTap?.target && isSoon) {
    event.preventDefault();
    event.stopPropagation();
  }
  lastTap = { target, timeStamp };
}

document.addEventListener("click", ignoreRepeatedTap, { capture: true });
document.addEventListener("keydown", (event) => {
  // A held key can wait longer than a double tap before it repeats.
  if (event.repeat && event.key === "Enter" && lastTap) lastTap.timeStamp = event.timeStamp;
}, { capture: true });
// After an edit, the same button does something new.
document.addEventListener("input", () => (lastTap = undefined));

/** @param {string} topic */
function chooseTopic(topic, delayMs = 0) {
  update({ choices: { topic } });
  // On a queue the topic only labels what is published.
  if (chosen()?.type === "queue") return;
  watch({ delayMs, cause: "Topic changed" });
  // The list follows the topic even while it is being read.
  update({ shown: [] });
}

element("destination").onchange = () => {
  const destination = element("destination").value;
  update({ choices: { destination, topic: "", format: "", stopped: false } });
  if (!state.isPublishing) update({ outcome: undefined });
  watch();
  clearList();
};
element("topic").oninput = () => chooseTopic(element("topic").value, TYPING_MS);
element("topics").onclick = ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  chooseTopic(target.textContent === state.choices.topic ? "" : (target.textContent ?? ""));
};

element("watch").onclick = () => setStopped(isWatching());
element("take").onclick = () => watch({ mayTakeJobs: true });

element("login").onsubmit = (event) => {
  event.preventDefault();
  update({ choices: { token: element("token").value } });
  watch();
};

element("body").oninput = () => update({ choices: { body: element("body").value } });
element("format").onchange = () => update({ choices: { format: element("format").value } });
element("body").onkeydown = ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) element("publish").click();
};
element("composer").onsubmit = (event) => {
  event.preventDefault();
  showNewest();
  publish();
};

element("newest").onclick = showNewest;
// Any of these can mean that the user has finished reading the list.
for (const type of ["scroll", "toggle", "focusout", "pointerup", "selectionchange"]) {
  document.addEventListener(type, () => update(), { capture: true });
}

restoreChoices();
watch();
