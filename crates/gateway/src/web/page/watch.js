// Keeps the subscription in step with the controls, and renews it when it breaks.

/* global state, update, chosen, addEntry, Failure, listDestinations, subscribe */
/* exported watch, stopWatching */

const RETRY_MS = 1000;

let watching = new AbortController();

/**
 * Ends the subscription, if there is one.
 * @param {Phase} phase
 */
function stopWatching(phase, problem = "") {
  watching.abort();
  if (state.phase === "live" && state.entries.length) {
    addEntry("gap", "Stopped watching. Messages may be missing here.");
  }
  update({ phase, problem });
}

/**
 * Watches whatever the controls name, until that takes something that only the user can do.
 * @param {{mayTakeJobs?: boolean, delayMs?: number}} options
 */
async function watch({ mayTakeJobs = false, delayMs = 0 } = {}) {
  stopWatching("connecting");
  const { signal } = (watching = new AbortController());
  for (;;) {
    if (delayMs) await new Promise((resolve) => setTimeout(resolve, delayMs));
    try {
      return stopWatching(await watchOnce(mayTakeJobs, signal));
    } catch (error) {
      if (signal.aborted) return;
      const { status, message } = Failure.from(error);
      if (status === 401) return stopWatching("needs-token", message);
      if (status && status < 500) return stopWatching("refused", message);
      if (state.phase === "live") addEntry("gap", "Connection lost. Messages may be missing here.");
      update({ phase: "retrying", problem: message });
    }
    // Consent covers one attempt, since nobody may be looking when a later one succeeds.
    mayTakeJobs = false;
    delayMs = RETRY_MS;
  }
}

/**
 * Returns the reason if there is nothing to watch. Otherwise it watches, and throws when that ends.
 * @param {boolean} mayTakeJobs
 * @param {AbortSignal} signal
 * @returns {Promise<Phase>}
 */
async function watchOnce(mayTakeJobs, signal) {
  signal.throwIfAborted();
  // The list is read every time, because after a restart a topic's name may belong to a queue.
  const destinations = await listDestinations();
  signal.throwIfAborted();
  const id = state.choices.destination || destinations[0].id;
  update({ destinations, choices: { destination: id } });

  const destination = chosen();
  if (!destination) throw new Failure(`The gateway does not serve ${id}.`);
  if (!destination.subscribe) return "publish-only";
  if (state.choices.stopped) return "stopped";
  if (destination.type === "queue" && !mayTakeJobs) return "needs-consent";

  await subscribe(id, destination.type === "queue" ? "" : state.choices.topic, {
    onOpen: () => update({ phase: "live" }),
    onMessage: (json) => addEntry(destination.factory === "symbol" ? "symbol" : "received", json),
    signal,
  });
  throw new Failure("The connection was lost.");
}
