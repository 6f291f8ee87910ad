// The requests that the page makes of the gateway.

/* global state */
/* exported Failure, listDestinations, sendMessage, isRefused, subscribe */

const TIMEOUT_SECONDS = 10;

/**
 * @typedef {object} Listener
 * @property {(askToClose?: () => void) => void} onOpen A WebSocket gives a function that asks a
 *   queue to end the subscription.
 * @property {(json: string) => void} onMessage
 * @property {AbortSignal} signal Ends the subscription.
 */

class Failure extends Error {
  /**
   * @param {string} message
   * @param {number} [status] The HTTP status, if there was an answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** @param {unknown} error */
  static from(error) {
    if (error instanceof Failure) return error;
    const isLate = error instanceof DOMException && error.name === "TimeoutError";
    const cause = isLate ? `did not answer in ${TIMEOUT_SECONDS} s` : "cannot be reached";
    return new Failure(`The gateway ${cause}.`);
  }
}

/**
 * The URL is relative, so that a proxy can serve the page under any path. It holds the token,
 * because a browser cannot add a header to a WebSocket.
 * @param {string} [id] A destination. Without one, the URL is that of the list.
 */
function urlOf(id, topic = "") {
  const url = new URL(`destinations${id ? `/${encodeURIComponent(id)}` : ""}`, location.href);
  const token = state.choices.token.trim();
  if (topic) url.searchParams.set("topic", topic);
  if (token) url.searchParams.set("token", token);
  return url;
}

/**
 * Sends a request, and throws a `Failure` if it is refused.
 * @param {URL} url
 * @param {RequestInit} [options]
 */
async function request(url, options) {
  const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const response = await fetch(url, { signal, ...options });
  if (response.ok) return response;
  const { status } = response;
  if (status === 401) {
    const hasToken = url.searchParams.has("token");
    throw new Failure(hasToken ? "That token is wrong." : "Enter the gateway's token.", status);
  }
  // An error from a proxy is not JSON.
  const reason = (await response.json().catch(() => null))?.error ?? `HTTP status ${status}`;
  throw new Failure(`Refused: ${reason}.`, status);
}

/** @returns {Promise<Destination[]>} */
async function listDestinations() {
  return (await request(urlOf())).json();
}

/** @param {{id: string, topic: string, body: string, format: string}} message */
async function sendMessage({ id, topic, body, format }) {
  const headers = { "content-type": format === "json" ? "application/json" : "text/plain" };
  await request(urlOf(id, topic), { method: "POST", headers, body });
}

/**
 * Asks whether a subscription would be refused. This takes nothing from a queue.
 * @param {string} id
 * @param {string} topic
 */
async function isRefused(id, topic) {
  return request(urlOf(id, topic), { method: "HEAD" }).then(
    () => false,
    () => true,
  );
}

/**
 * Listens to a destination until the subscription ends. A WebSocket comes first, because an event
 * stream occupies one of the six connections that all tabs share. But a WebSocket does not tell why
 * it failed, so an event stream is tried next: it either gives the reason or works.
 * @param {string} id
 * @param {string} topic
 * @param {Listener} listener
 */
async function subscribe(id, topic, listener) {
  const hasOpened = await readWebSocket(urlOf(id, topic), listener);
  if (!hasOpened) await readEventStream(urlOf(id, topic), listener);
}

/**
 * @param {URL} url
 * @param {Listener} listener
 * @returns {Promise<boolean>} Whether the socket ever opened.
 */
function readWebSocket(url, { onOpen, onMessage, signal }) {
  const socket = new WebSocket(url.href.replace(/^http/, "ws"));
  let hasOpened = false;
  signal.addEventListener("abort", () => socket.close());
  socket.onmessage = ({ data }) => onMessage(data);
  socket.onopen = () => {
    hasOpened = true;
    state.lastEventId = "";
    onOpen(() => socket.send(""));
  };
  return new Promise((resolve) => (socket.onclose = () => resolve(hasOpened)));
}

/**
 * @param {URL} url
 * @param {Listener} listener
 */
async function readEventStream(url, { onOpen, onMessage, signal }) {
  const { body } = await request(url, { signal, headers: { "last-event-id": state.lastEventId } });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  onOpen();
  let unread = "";
  for (let part; (part = (await reader?.read())?.value) !== undefined; ) {
    const events = (unread + part).split("\n\n");
    unread = events.pop() ?? "";
    for (const event of events) {
      const lines = event.split("\n");
      /** @type {(name: string) => string | undefined} */
      const field = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
      state.lastEventId = field("id: ") ?? state.lastEventId;
      // The only named event says that some are missing, for which the list already has a mark.
      const data = field("data: ");
      if (data && !field("event: ")) onMessage(data);
    }
  }
}
