// The attendee's page: one consumer, as the server reports it.
/* global query, write, show, drawList, drawTag, drawGauge, plural, confirmed, stored, store */
/* global dismiss, connect */

/**
 * A text is null once its sender has left.
 * @typedef {{id: number, from: string, from_name: string, text: string | null}} Job
 * @typedef {{text: string, fate: Fate, to: {tag: string, name: string} | null}} Message
 * @typedef {{lost: number, returned: number}} Crash
 * @typedef {{tag: string, name: string, mode: Mode, mark: number, round: number, crashed: boolean,
 *   hand: Job | null, pile: Job[], pile_size: number, done: number, lost: number, sent: number,
 *   messages: Message[], last_key: string | null, last_crash: Crash | null}} Consumer
 */

const MODES = { plain: "plain mode", auto: "auto mode" };
const MEANINGS = {
  plain: "Jobs come to you in turn, ready or not.",
  auto: "You get a job only when you are free.",
};
const WELCOME = "Your phone becomes a consumer. Jobs will arrive, and you tap Done to finish each.";
const ERASED = "(text erased)";
const NEWS = "Jobs and counts start from zero.";
const NEWS_SHOWN_MS = 6_000;
/** The sizes that are tried for the job in hand, in rem. The first is only for short texts. */
const TEXT_SIZES = [2.4, 1.5, 1.25, 1.1, 1, 0.9, 0.8];
const SHORT_TEXT = 12;

const TOKEN = `${location.pathname} token`;
const ROUND = `${location.pathname} round`;

const state = {
  /** Whether the server has said who this is, on the present connection. */
  isConnected: false,
  /** It is empty until the server has said that this is nobody, and once the room has ended. */
  greeting: "",
  /** @type {Consumer | null} */
  me: null,
  /** The round that this person has last seen, or 0. */
  round: Number(stored("localStorage", ROUND)),
  /** It runs while a new round is news, and is otherwise 0. */
  newsTimer: 0,
  /** The message last sent, which stays in its field until the server has it. Its key lets the
   * server recognise it, if it is sent again after a lost connection. */
  draft: { text: "", key: "" },
};

const nameField = /** @type {HTMLInputElement} */ (query("#name"));
const textField = /** @type {HTMLInputElement} */ (query("#text"));

const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** The secret exists before Join is tapped, so a second tab or a second try is the same person. */
let token = stored("localStorage", TOKEN) || randomKey();
store("localStorage", TOKEN, token);

const send = connect(location.pathname, (message) => {
  if (message.type === "open") sayHello();
  if (message.type === "closed") state.isConnected = false;
  if (message.hasEnded) state.greeting = "";
  if (message.type === "outside") becomeNobody(message.reason);
  if (message.type === "state") update(message);
  render();
});

/** Two tabs that opened at the same moment have each stored a token, and the later one counts. */
function sayHello() {
  token = stored("localStorage", TOKEN) || token;
  send({ type: "hello", token });
}

/** @param {string | null} reason Why this person was made to leave. */
function becomeNobody(reason) {
  if (state.me) {
    textField.value = "";
    for (const typed of document.querySelectorAll(".typed")) typed.textContent = "";
  }
  if (reason) state.greeting = reason;
  else if (state.me) state.greeting = "You have left the room.";
  state.greeting ||= WELCOME;
  [state.me, state.isConnected] = [null, true];
  noteRound(0);
}

/** @param {Consumer} me */
function update(me) {
  if (me.last_key === state.draft.key) {
    if (textField.value === state.draft.text) textField.value = "";
    state.draft = { text: "", key: "" };
  }
  if (state.round && me.round !== state.round) announceRound();
  nameField.value = "";
  [state.me, state.isConnected] = [me, true];
  noteRound(me.round);
}

function announceRound() {
  clearTimeout(state.newsTimer);
  state.newsTimer = setTimeout(() => {
    state.newsTimer = 0;
    render();
  }, NEWS_SHOWN_MS);
}

/** @param {number} round */
function noteRound(round) {
  if (round !== state.round) store("localStorage", ROUND, String(round));
  state.round = round;
}

function render() {
  const { me, isConnected } = state;
  show("#join", !me && state.greeting);
  show("#consumer", me);
  write("#greeting", state.greeting);
  const isWorking = isConnected && !me?.crashed;
  const enabled = {
    "#enter": isConnected,
    "#restart": isConnected,
    "#leave": isConnected,
    "#crash": isWorking,
    "#post": isWorking,
    "#done": isWorking && me?.hand,
  };
  for (const [button, isEnabled] of Object.entries(enabled)) {
    query(button).toggleAttribute("disabled", !isEnabled);
  }
  // A dialog must not ask for an answer that could not be sent.
  if (!me || !isConnected) ["#ask-crash", "#ask-leave"].forEach(dismiss);
  if (!me) return;

  drawTag(query("#tag"), me.tag);
  write("#own-name", me.name);
  write("#counts", `${me.done} done · ${me.lost} lost · ${me.sent} sent`);
  write("#mode", `Round ${me.round}, ${MODES[me.mode]}.`);
  write("#meaning", state.newsTimer ? NEWS : MEANINGS[me.mode]);
  query(".explanation").classList.toggle("news", state.newsTimer > 0);
  drawList("#sent", me.messages, drawMessage);
  show("#work", !me.crashed);
  show("#crashed", me.crashed);
  write("#cost", describeCrash(me.last_crash, me.mode));

  write("#pile-size", me.pile_size ? `${plural(me.pile_size, "job")} piled up` : "No pile");
  write("#mark", `${me.pile_size > me.mark ? "past the mark of" : "the mark is"} ${me.mark}`);
  drawGauge(query("#gauge"), me.pile_size, me.mark);
  drawList("#pile", me.pile, (row, job) => {
    drawTag(query(".tag", row), job.from);
    write(".typed", job.text ?? ERASED, row);
  });
  drawHand(me.hand);
}

/** @param {HTMLElement} row @param {Message} message */
function drawMessage(row, { text, fate, to }) {
  const holder = fate === "waiting" ? null : to;
  const words = {
    waiting: to ? "waiting again" : "waiting",
    held: "now with",
    done: "done by",
    lost: to ? "lost by" : "lost on the way",
    cleared: "ended by the new round",
  };
  row.dataset.fate = fate;
  write("q", text, row);
  write(".fate", words[fate], row);
  write(".name", holder?.name ?? "", row);
  show(".tag", holder, row);
  if (holder) drawTag(query(".tag", row), holder.tag);
}

/** @param {Job | null} job */
function drawHand(job) {
  query("#hand").classList.toggle("empty", !job);
  show("#sender", job);
  write("#sender .typed", job?.from_name ?? "");
  if (job) drawTag(query("#sender .tag"), job.from);
  const [box, text] = [query("#job"), job ? (job.text ?? ERASED) : "Waiting for your turn…"];
  write("#job", text);
  for (const size of TEXT_SIZES.slice(text.length > SHORT_TEXT ? 1 : 0)) {
    box.style.fontSize = `${size}rem`;
    if (box.scrollHeight <= box.clientHeight) break;
  }
}

/** @param {Crash | null} crash @param {Mode} mode */
function describeCrash(crash, mode) {
  if (crash?.returned) return `The crash lost nothing: ${plural(crash.returned, "job")} went back.`;
  if (!crash?.lost) return "You held no job.";
  const lost = `That lost ${plural(crash.lost, "job")}`;
  if (mode === "auto") return `${lost}: its sender has left, so it could not go back.`;
  return `${lost}, which nobody will do now.`;
}

query("#join").onsubmit = (event) => {
  event.preventDefault();
  sayHello();
  send({ type: "join", name: nameField.value });
};
query("#send").onsubmit = (event) => {
  event.preventDefault();
  const text = textField.value;
  if (text !== state.draft.text) state.draft = { text, key: randomKey() };
  if (text) send({ type: "send", ...state.draft });
};
query("#done").onclick = () => send({ type: "done", job: state.me?.hand?.id });
query("#restart").onclick = () => send({ type: "restart" });
for (const type of ["crash", "leave"]) {
  query(`#${type}`).onclick = async () => {
    if (await confirmed(`#ask-${type}`)) send({ type });
  };
}
onresize = render;
