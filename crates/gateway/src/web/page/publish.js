// Publishes the message in the form, and says what became of it.

/* global state, update, chosen, chosenFormat, addEntry, Failure, sendMessage */
/* global watch, stopWatching */
/* exported publish */

async function publish() {
  const destination = chosen();
  if (!destination?.publish || state.isPublishing) return;
  const { id, type, factory } = destination;
  const { topic, body } = state.choices;
  const list = state.entries;
  // A raw message has no topic, so the filter applies to its body.
  const isRaw = factory === "raw";
  const passesFilter = !isRaw || body.startsWith(topic);
  const comesBack = state.phase === "live" && type === "topic" && passesFilter;

  update({ isPublishing: true, outcome: { tone: "plain", text: `Publishing to ${id}…` } });
  try {
    await sendMessage({ id, topic: isRaw ? "" : topic, body, format: chosenFormat() });
    const text = `Published to ${id} at ${new Date().toLocaleTimeString()}.`;
    update({ outcome: { tone: "good", text } });
    // If the controls have changed meanwhile, the list is now another destination's or topic's.
    if (!comesBack && state.entries === list) addEntry("sent", body);
    if (state.phase === "needs-token") watch();
  } catch (error) {
    const { status, message } = Failure.from(error);
    const fate = status ? `Not published to ${id}.` : `The message may not have reached ${id}.`;
    // A problem with the token is told in the status line, which changes once it is solved.
    update({ outcome: { tone: "bad", text: status === 401 ? fate : `${fate} ${message}` } });
    if (status === 401) stopWatching("needs-token", message);
  } finally {
    update({ isPublishing: false });
  }
}
