// Keeps the subscription in step with the controls, and the status in step with the gateway.

/* global state, update, pause, chosen, addEntry */
/* global Failure, listDestinations, isRefused, subscribe */
/* exported watch, setStopped */

/** How often the page asks after the gateway while it has no subscription, and while it has one. */
const [CHECK_MS, LIVE_CHECK_MS] = [1000, 5000];
const STOPPED = "Stopped watching";

let watching = new AbortController();
/** @type {(() => void) | undefined} That of the latest subscription. */
let askToClose;

/**
 * The browser confirms a queue's jobs before the page sees them, and would discard those if the
 * page closed the WebSocket. So the gateway closes it, and the page watches until then.
 * @param {boolean} stopped
 */
function setStopped(stopped) {
  update({ choices: { stopped } });
  if (state.phase === "live" && chosen()?.type === "queue" && askToClose) askToClose();
  else watch();
}

/**
 * Starts again with whatever the controls name, and goes on until the next call. Even with nothing
 * to watch it keeps asking the gateway, so that an outage shows and an error does not outlast its
 * cause.
 * @param {{mayTakeJobs?: boolean, delayMs?: number, cause?: string}} options
 */
async function watch({ mayTakeJobs = false, delayMs = 0, cause = STOPPED } = {}) {
  watching.abort();
  leave("connecting", cause);
  // A queue's jobs must not be missed, but what a topic had while nobody watched is of no interest.
  if (chosen()?.type !== "queue") update({ lastEventId: "" });
  const { signal } = (watching = new AbortController());
  for (;;) {
    if (delayMs) await pause(delayMs);
    try {
      await watchOnce(mayTakeJobs, signal);
    } catch (error) {
      if (signal.aborted) return;
      const { status = 500, message } = Failure.from(error);
      const phase = status === 401 ? "needs-token" : status < 500 ? "refused" : "retrying";
      leave(phase, "Connection lost", message);
    }
    // Consent covers one attempt, since nobody may be looking when a later one succeeds.
    mayTakeJobs = false;
    delayMs = CHECK_MS;
  }
}

/**
 * Goes on to another phase. If that ends a subscription, the list gets a mark with the cause.
 * @param {Phase} phase
 * @param {string} cause
 */
function leave(phase, cause, problem = "") {
  if (state.phase === "live") addEntry("gap", `${cause}. Messages may be missing here.`);
  update({ phase, problem });
}

/**
 * Returns if there is nothing to watch. Otherwise it watches until that ends.
 * @param {boolean} mayTakeJobs
 * @param {AbortSignal} signal
 */
async function watchOnce(mayTakeJobs, signal) {
  signal.throwIfAborted();
  // The list is read every time, because after a restart a topic's name may belong to a queue.
  const destinations = await listDestinations();
  signal.throwIfAborted();
  if (!state.choices.destination) update({ choices: { destination: destinations[0].id } });
  update({ destinations });
  // What became of a message before an outage is worth keeping, but it is no longer news.
  if (state.phase === "retrying" && state.outcome) state.outcome.tone = "plain";

  const [id, destination] = [state.choices.destination, chosen()];
  if (!destination) throw new Failure(`The gateway does not serve ${id}.`);
  if (!destination.subscribe) return update({ phase: "publish-only" });
  if (state.choices.stopped) return update({ phase: "stopped" });
  const topic = destination.type === "queue" ? "" : state.choices.topic;
  if (state.phase === "refused" && (await isRefused(id, topic))) return;
  signal.throwIfAborted();
  if (destination.type === "queue" && !mayTakeJobs) return update({ phase: "needs-consent" });
  await listen(destination, topic, signal);
}

/**
 * Adds what arrives to the list, and throws if the subscription ends unasked.
 * @param {Destination} destination
 * @param {string} topic
 * @param {AbortSignal} signal
 */
async function listen({ id, factory }, topic, signal) {
  const subscription = new AbortController();
  const end = () => subscription.abort();
  signal.addEventListener("abort", end);
  try {
    const reading = subscribe(id, topic, {
      onOpen: (ask) => {
        askToClose = ask;
        update({ phase: "live" });
      },
      onMessage: (json) => addEntry(factory === "symbol" ? "symbol" : "received", json, { topic }),
      signal: subscription.signal,
    });
    await Promise.race([reading, checkUntilGone(subscription.signal)]);
    signal.throwIfAborted();
    if (!state.choices.stopped) throw new Failure("The connection was lost.");
    leave("stopped", STOPPED);
  } finally {
    signal.removeEventListener("abort", end);
    end();
  }
}

/**
 * Throws once the gateway does not answer. A subscription alone would just fall silent if the
 * gateway hung or the network went away.
 * @param {AbortSignal} signal
 */
async function checkUntilGone(signal) {
  for (;;) {
    await pause(LIVE_CHECK_MS);
    signal.throwIfAborted();
    await listDestinations();
  }
}
