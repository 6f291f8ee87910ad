// A WebSocket to the room that reconnects by itself, and the notice that tells of trouble.
/* global write */
/* exported connect */

/** The server speaks every five seconds, so a longer silence means that the connection is dead. */
const SILENCE_MS = 12_000;
const ERROR_SHOWN_MS = 4_000;
const ROOM_ENDED = 1001;

let noticeTimer = 0;

/** @param {string} text @param {number} [milliseconds] */
function notify(text, milliseconds) {
  clearTimeout(noticeTimer);
  write("#notice", text);
  if (milliseconds) noticeTimer = setTimeout(() => notify(""), milliseconds);
}

/**
 * @param {string} path
 * @param {(message: any) => void} receive Gets the server's messages, and also `{type: "open"}`
 *   and `{type: "closed", hasEnded}`.
 * @returns {(request: object) => void} Sends a request. Without a connection it is dropped, since
 *   a tap that took effect much later would be a surprise. So is a repeat of a request that has
 *   had no answer yet, which is what people tap on a slow link.
 */
function connect(path, receive) {
  /** @type {WebSocket | undefined} */
  let socket;
  let [failures, lastHeard, nextAttempt] = [0, 0, 0];
  /** This connection's requests that no view reflects yet, and how many came before them. */
  let [unanswered, answered] = [/** @type {string[]} */ ([]), 0];

  function open() {
    socket = new WebSocket(`${location.origin.replace("http", "ws")}${path}/socket`);
    lastHeard = Date.now();
    socket.onopen = () => {
      notify("");
      receive({ type: "open" });
    };
    socket.onmessage = ({ data }) => {
      [failures, lastHeard] = [0, Date.now()];
      const message = JSON.parse(data);
      if (message.type === "error") notify(message.error, ERROR_SHOWN_MS);
      if (message.handled > answered) awaitAnswers(unanswered.slice(message.handled - answered));
      answered = message.handled ?? answered;
      receive(message);
    };
    socket.onclose = ({ code }) => giveUp(code === ROOM_ENDED);
  }

  /** @param {boolean} hasEnded */
  function giveUp(hasEnded) {
    if (socket) socket.onopen = socket.onmessage = socket.onclose = null;
    socket?.close();
    socket = undefined;
    answered = 0;
    awaitAnswers([]);
    failures += 1;
    // The random part keeps a whole room from coming back in the same instant.
    nextAttempt = hasEnded ? Infinity : Date.now() + Math.min(failures, 5) * 1000 * Math.random();
    if (hasEnded) notify("The room has ended.");
    else if (failures < 5) notify("Reconnecting…");
    else notify("Reconnecting… Check the network. A room that was restarted has a new link.");
    receive({ type: "closed", hasEnded });
  }

  /** @param {string[]} requests */
  function awaitAnswers(requests) {
    unanswered = requests;
    document.body.classList.toggle("unanswered", requests.length > 0);
  }

  // Timers stop while a phone sleeps, so this goes by the clock.
  function check() {
    if (socket && Date.now() - lastHeard > SILENCE_MS) giveUp(false);
    if (!socket && Date.now() >= nextAttempt) open();
  }

  setInterval(check, 500);
  document.addEventListener("visibilitychange", check);
  open();
  return (request) => {
    const text = JSON.stringify(request);
    if (socket?.readyState !== WebSocket.OPEN || unanswered.includes(text)) return;
    socket.send(text);
    awaitAnswers([...unanswered, text]);
  };
}
