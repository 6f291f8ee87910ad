/** @typedef {{id: string, type: string, publish: boolean, subscribe: boolean}} Destination */

const MAX_EVENTS = 200;
const MAX_EVENT_LENGTH = 10_000;

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {Destination[]} */
let destinations = [];
/** @type {AbortController | undefined} */
let watching;

/** @param {string} text */
function showStatus(text, isError = false) {
  element("status").textContent = text;
  element("status").classList.toggle("bad", isError);
}

/**
 * Sends a request, and throws the gateway's error message if it is refused.
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} options
 */
async function request(path, options = {}) {
  const headers = { ...options.headers, authorization: `Bearer ${element("token").value}` };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The gateway cannot be reached.");
  });
  if (response.status === 401) {
    element("token-label").hidden = false;
    throw new Error(element("token").value ? "That token is wrong." : "Enter the gateway's token.");
  }
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

function chosenPath() {
  const query = new URLSearchParams({ topic: element("topic").value });
  return `destinations/${encodeURIComponent(element("destination").value)}?${query}`;
}

function showButtons() {
  const chosen = destinations.find(({ id }) => id === element("destination").value);
  element("watch").disabled = !chosen?.subscribe;
  element("watch").textContent = watching ? "Stop" : "Watch";
  element("publish").disabled = !chosen?.publish;
}

/** @param {string} event */
function show(event) {
  const [item, time] = [document.createElement("li"), document.createElement("time")];
  time.textContent = new Date().toLocaleTimeString();
  item.append(time, event.length > MAX_EVENT_LENGTH ? `${event.slice(0, MAX_EVENT_LENGTH)}…` : event);
  element("events").prepend(item);
  element("events").children[MAX_EVENTS]?.remove();
}

async function listDestinations() {
  destinations = await (await request("destinations")).json();
  const options = destinations.map(({ id, type, publish, subscribe }) => {
    const way = publish && subscribe ? "" : `, ${publish ? "publish" : "watch"} only`;
    return new Option(`${id} (${type}${way})`, id);
  });
  element("destination").replaceChildren(...options);
  showStatus("");
}

/** Reads the event stream by `fetch`, since an EventSource does not tell why it was refused. */
async function watch() {
  const controller = (watching = new AbortController());
  try {
    const { body } = await request(chosenPath(), { signal: controller.signal });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    showStatus(`Watching ${element("destination").value}.`);
    showButtons();
    element("events").replaceChildren();
    let unread = "";
    for (let part; (part = (await reader?.read())?.value) !== undefined; ) {
      const lines = (unread + part).split("\n");
      unread = lines.pop() ?? "";
      const events = lines.filter((line) => line.startsWith("data: "));
      events.slice(-MAX_EVENTS).forEach((line) => show(line.slice("data: ".length)));
    }
    throw new Error("The gateway has ended the subscription.");
  } catch (error) {
    if (!controller.signal.aborted) throw error;
  } finally {
    if (watching === controller) watching = undefined;
  }
}

async function stopWatching() {
  watching?.abort();
  watching = undefined;
  showStatus("");
}

async function publish() {
  const headers = { "content-type": element("format").value };
  await request(chosenPath(), { method: "POST", headers, body: element("body").value });
  showStatus("Published.");
}

/** @param {() => Promise<void>} action */
const attempt = (action) => (event = new Event("start")) => {
  event.preventDefault();
  action().catch((error) => showStatus(error.message, true)).finally(showButtons);
};

element("token").onchange = attempt(listDestinations);
element("destination").onchange = attempt(stopWatching);
element("watching").onsubmit = attempt(() => (watching ? stopWatching() : watch()));
element("publishing").onsubmit = attempt(publish);
attempt(listDestinations)();
