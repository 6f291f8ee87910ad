// Makes the page match the state.

/* global MAX_ENTRIES, state, chosen, chosenFormat, element, create, renderList, counted */
/* exported render, isWatching */

function render() {
  const { choices, phase } = state;
  const destination = chosen();
  const canFilter = destination?.type === "topic" && destination.subscribe;
  const isRaw = destination?.factory === "raw";
  const hadFocus = document.activeElement;

  document.title = [choices.destination, "fanpipe gateway"].filter(Boolean).join(" · ");
  renderDestinations();
  set("topic-field", "hidden", !(canFilter || (destination?.publish && !isRaw)));
  set("topic-name", "textContent", isRaw ? "Starts with" : "Topic");
  set("topic", "placeholder", canFilter ? "all" : "none");
  set("topic", "value", choices.topic);
  renderTopics(canFilter ? destination.topics : []);

  renderNotice("status", describePhase());
  element("status").dataset.phase = phase;
  set("watch", "hidden", !destination?.subscribe || phase.startsWith("needs-"));
  set("watch", "textContent", isWatching() ? "Stop" : "Watch");
  const asksForToken = phase === "needs-token" && element("login").hidden;
  set("login", "hidden", phase !== "needs-token");
  set("warning", "hidden", phase !== "needs-consent");
  set("limit", "textContent", String(MAX_ENTRIES));

  set("shortfall", "textContent", describeShortfall(renderList()));
  set("newest", "hidden", !state.unseen);
  set("newest", "textContent", `↑ ${state.unseen.toLocaleString()} new`);
  set("empty", "hidden", state.shown.length > 0 || !["live", "publish-only"].includes(phase));
  set("empty", "textContent", phase === "live" ? "No messages yet." : "Nothing sent yet.");

  set("composer", "hidden", !destination?.publish);
  set("body", "value", choices.body);
  set("format", "value", chosenFormat());
  // A button that is really disabled would lose the keyboard's focus.
  element("publish").setAttribute("aria-disabled", String(state.isPublishing));
  renderNotice("outcome", state.outcome);

  // The question can come at any time, and what someone is typing must not end up in the token.
  if (asksForToken && !hadFocus?.matches("textarea, input")) element("token").focus();
  else if (hadFocus?.closest("[hidden]")) element("messages").focus();
}

function isWatching() {
  const { phase, choices } = state;
  return phase === "live" || (!choices.stopped && ["connecting", "retrying"].includes(phase));
}

/**
 * Says what the list lacks. That matters most on a queue, whose jobs no other program gets.
 * @param {number} skipped
 */
function describeShortfall(skipped) {
  const lost = chosen()?.type === "queue" ? state.dropped : 0;
  const sentences = [
    skipped && `${counted(skipped)} skipped to keep up.`,
    lost && `${counted(lost)} taken and gone for good: the page keeps only the latest.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @returns {Notice} */
function describePhase() {
  const { destination, topic } = state.choices;
  const filter = topic ? ` for “${topic}”` : "";
  switch (state.phase) {
    case "connecting":
      return { tone: "plain", text: "Connecting…" };
    case "live":
      return chosen()?.type === "queue"
        ? { tone: "warn", text: `Taking the jobs of ${destination}` }
        : { tone: "good", text: `Watching ${destination}${filter}` };
    case "retrying":
      return { tone: "warn", text: `${state.problem} Trying again…` };
    case "stopped":
    case "needs-consent":
      return { tone: "plain", text: `Not watching ${destination}` };
    case "publish-only":
      return { tone: "plain", text: `${destination} can only be published to` };
    case "needs-token":
    case "refused":
      return { tone: "bad", text: state.problem };
  }
}

function renderDestinations() {
  const { destination } = state.choices;
  const options = state.destinations.map(({ id, type }) => new Option(`${id} (${type})`, id));
  if (destination && !chosen()) options.push(new Option(destination, destination));
  setChildren("destination", options);
  set("destination", "value", destination);
}

/** @param {string[]} topics */
function renderTopics(topics) {
  set("topics", "hidden", !topics.length);
  setChildren("topics", topics.map((topic) => create("button", "", topic)));
  for (const button of element("topics").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", String(button.textContent === state.choices.topic));
  }
}

/**
 * @param {string} id
 * @param {Notice} notice
 */
function renderNotice(id, { tone, text } = { tone: "plain", text: "" }) {
  element(id).dataset.tone = tone;
  set(id, "textContent", text);
}

/**
 * Writes only what differs. A needless write moves the caret, or makes a screen reader speak again.
 * @template {"hidden" | "placeholder" | "textContent" | "value"} Key
 * @param {string} id
 * @param {Key} key
 * @param {HTMLInputElement[Key]} value
 */
function set(id, key, value) {
  if (element(id)[key] !== value) element(id)[key] = value;
}

/**
 * Keeps the old children if they read the same, so that an open menu and the focus stay.
 * @param {string} id
 * @param {HTMLElement[]} children
 */
function setChildren(id, children) {
  const text = children.map((child) => child.textContent).join("");
  if (element(id).textContent !== text) element(id).replaceChildren(...children);
}
