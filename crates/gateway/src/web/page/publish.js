// Publishes the message in the form, and says what became of it.

/* global state, update, chosen, chosenFormat, addEntry, Failure, sendMessage, watch */
/* exported publish */

async function publish() {
  const destination = chosen();
  if (!destination?.publish || state.isPublishing) return;
  const { id, type, factory } = destination;
  const { topic, body } = state.choices;
  const [format, list, time] = [chosenFormat(), state.entries, new Date().toLocaleTimeString()];
  // A raw message has no topic, so the filter applies to its body.
  const isRaw = factory === "raw";
  const passesFilter = !isRaw || body.startsWith(topic);
  const comesBack = state.phase === "live" && type === "topic" && passesFilter;

  update({ isPublishing: true, outcome: { tone: "plain", text: `Publishing to ${id}…` } });
  try {
    await sendMessage({ id, topic: isRaw ? "" : topic, body, format });
    update({ outcome: { tone: "good", text: `Published to ${id} at ${time}.` } });
    // If the controls have changed meanwhile, the list is now another destination's.
    if (!comesBack && state.entries === list) addEntry("sent", body, { topic, format });
  } catch (error) {
    const { status, message } = Failure.from(error);
    // The status line tells of an outage or a bad token, because it changes once they are over.
    // A proxy gives 502 or 504 when it does not know what the gateway did.
    const isUnanswered = [undefined, 502, 504].includes(status);
    const text = isUnanswered
      ? `The message of ${time} got no answer, and may not have reached ${id}.`
      : `Not published to ${id} at ${time}.${status === 401 ? "" : ` ${message}`}`;
    update({ outcome: { tone: "bad", text } });
    // The page's own checks can miss a short outage, and then they would not see its end either.
    if (isUnanswered && state.phase !== "live") update({ phase: "retrying", problem: message });
    if (status === 401) watch();
  } finally {
    update({ isPublishing: false });
  }
}
