// What each control does.

/* global state, update, restoreChoices, clearList, watch, stopWatching, publish */
/* global element, showNewest, isWatching, chosen */

/** The pause in typing after which the page subscribes to the new topic. */
const TYPING_MS = 250;

/** @param {string} topic */
function chooseTopic(topic, delayMs = 0) {
  update({ choices: { topic } });
  // On a queue the topic only labels what is published.
  if (chosen()?.type === "queue") return;
  watch({ delayMs });
  clearList();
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

element("watch").onclick = () => {
  update({ choices: { stopped: isWatching() } });
  if (state.choices.stopped) stopWatching("stopped");
  else watch();
};
element("take").onclick = () => watch({ mayTakeJobs: true });

element("token").oninput = () => update({ choices: { token: element("token").value } });
element("login").onsubmit = (event) => {
  event.preventDefault();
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
