/** @typedef {{id: string, type: string, publish: boolean, subscribe: boolean}} Destination */

const EVENTS_SHOWN = 200;
const LONGEST_SHOWN = 10_000;

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {Destination[]} */
let destinations = [];
/** @type {AbortController | undefined} */
let watching;

/** @param {string} text */
function say(text, isBad = false) {
  element("status").textContent = text;
  element("status").classList.toggle("bad", isBad);
}

/**
 * Throws the gateway's own words if it refuses.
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
  item.append(time, event.length > LONGEST_SHOWN ? `${event.slice(0, LONGEST_SHOWN)}…` : event);
  element("events").prepend(item);
  element("events").children[EVENTS_SHOWN]?.remove();
}

async function listDestinations() {
  destinations = await (await request("destinations")).json();
  const options = destinations.map(({ id, type, publish, subscribe }) => {
    const way = publish && subscribe ? "" : `, ${publish ? "publish" : "watch"} only`;
    return new Option(`${id} (${type}${way})`, id);
  });
  element("destination").replaceChildren(...options);
  say("");
}

/** Reads the event stream by `fetch`, since an EventSource does not tell why it was refused. */
async function watch() {
  const mine = (watching = new AbortController());
  try {
    const { body } = await request(chosenPath(), { signal: mine.signal });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    say(`Watching ${element("destination").value}.`);
    showButtons();
    element("events").replaceChildren();
    let unread = "";
    for (let part; (part = (await reader?.read())?.value) !== undefined; ) {
      const lines = (unread + part).split("\n");
      unread = lines.pop() ?? "";
      const events = lines.filter((line) => line.startsWith("data: "));
      events.slice(-EVENTS_SHOWN).forEach((line) => show(line.slice("data: ".length)));
    }
    throw new Error("The gateway has ended the subscription.");
  } catch (error) {
    if (!mine.signal.aborted) throw error;
  } finally {
    if (watching === mine) watching = undefined;
  }
}

async function stopWatching() {
  watching?.abort();
  watching = undefined;
  say("");
}

async function publish() {
  const headers = { "content-type": element("format").value };
  await request(chosenPath(), { method: "POST", headers, body: element("body").value });
  say("Published.");
}

/** @param {() => Promise<void>} action */
const attempt = (action) => (event = new Event("start")) => {
  event.preventDefault();
  action().catch((error) => say(error.message, true)).finally(showButtons);
};

element("token").onchange = attempt(listDestinations);
element("destination").onchange = attempt(stopWatching);
element("watching").onsubmit = attempt(() => (watching ? stopWatching() : watch()));
element("publishing").onsubmit = attempt(publish);
attempt(listDestinations)();
