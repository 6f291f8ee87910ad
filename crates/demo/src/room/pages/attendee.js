// The attendee's page: one consumer, as the server reports it.
/* global query, write, show, drawList, drawTag, drawGauge, plural, confirmed, stored, store */
/* global withoutBounce, connect */

/**
 * @typedef {{id: number, from: string, from_name: string, text: string}} Job
 * @typedef {{lost: number, returned: number}} Crash
 * @typedef {{tag: string, name: string, mode: Mode, mark: number, crashed: boolean,
 *   hand: Job | null, pile: Job[], pile_size: number, done: number, lost: number, sent: number,
 *   last_crash: Crash | null}} Consumer
 */

const MEANINGS = {
  plain: "Jobs come to you in turn, whether or not you are ready.",
  auto: "You get your next job only when you have finished this one.",
};

/** A finger that bounces is quicker than this, and one that taps on purpose is slower. */
const BOUNCE_MS = 200;

const state = {
  isConnected: false,
  /** Tells the server who this is, after a reload or a lost connection. */
  token: stored("localStorage", location.pathname),
  greeting: "Your phone becomes a consumer. Jobs will arrive, and you tap Done to finish each.",
  /** @type {Consumer | null} */
  me: null,
  /** The request that the server has yet to act on. A second tap must not repeat it. */
  pending: "",
  /** The text last sent, which stays in its field until the server has counted it. */
  posted: "",
};

const nameField = /** @type {HTMLInputElement} */ (query("#name"));
const textField = /** @type {HTMLInputElement} */ (query("#text"));

const send = connect(location.pathname, (message) => {
  switch (message.type) {
    case "open":
      state.isConnected = true;
      if (state.token) send({ type: "resume", token: state.token });
      break;
    case "closed":
      state.isConnected = false;
      state.pending = "";
      break;
    case "error":
      state.pending = "";
      // The count of an earlier message may arrive just before or after this one's refusal.
      textField.value ||= state.posted;
      state.posted = "";
      break;
    case "welcome":
      becomes(message.token);
      break;
    case "unknown":
      becomes("");
      break;
    case "gone":
      state.greeting = message.removed ? "The teacher has removed you." : "You have left the room.";
      becomes("");
      break;
    case "state":
      if (state.me && message.sent > state.me.sent && textField.value === state.posted) {
        textField.value = "";
      }
      if (message.hand?.id !== state.me?.hand?.id) state.pending = "";
      state.me = message;
  }
  render();
});

/** @param {string} token Empty for nobody. */
function becomes(token) {
  state.token = token;
  state.pending = "";
  if (!token) [state.me, state.posted] = [null, ""];
  store("localStorage", location.pathname, token);
}

/** @param {object} request */
function sendOnce(request) {
  if (state.pending !== JSON.stringify(request)) send(request);
  state.pending = JSON.stringify(request);
}

function render() {
  const { me, isConnected } = state;
  show("#join", !state.token);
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
  if (!me) return;

  drawTag(query("#tag"), me.tag);
  write("#own-name", me.name);
  write("#counts", `${me.done} done · ${me.sent} sent · ${me.lost} lost`);
  write("#mode", me.mode === "plain" ? "Plain mode." : "Auto mode.");
  write("#meaning", MEANINGS[me.mode]);
  show("#work", !me.crashed);
  show("#crashed", me.crashed);
  write("#cost", describeCrash(me.last_crash));

  write("#pile-size", me.pile_size ? `${plural(me.pile_size, "job")} piled up` : "No pile");
  write("#mark", `${me.pile_size > me.mark ? "past the mark of" : "the mark is"} ${me.mark}`);
  drawGauge(query("#gauge"), me.pile_size, me.mark);
  drawList("#pile", me.pile, (row, job) => {
    drawTag(query(".tag", row), job.from);
    write(".typed", job.text, row);
  });
  drawHand(me.hand);
}

/** @param {Job | null} job */
function drawHand(job) {
  query("#hand").classList.toggle("empty", !job);
  show("#sender", job);
  write("#job", job?.text ?? "Waiting for your turn…");
  query("#job").classList.toggle("long", (job?.text.length ?? 0) > 12);
  if (!job) return;
  drawTag(query("#sender .tag"), job.from);
  write("#sender .typed", job.from_name);
}

/** @param {Crash | null} crash */
function describeCrash(crash) {
  if (crash?.lost) return `That lost ${plural(crash.lost, "job")}, which nobody will do now.`;
  if (crash?.returned) return `Nothing was lost: ${plural(crash.returned, "job")} went back.`;
  return "You held no job, so nothing was lost.";
}

query("#join").onsubmit = (event) => {
  event.preventDefault();
  sendOnce({ type: "join", name: nameField.value });
};
query("#send").onsubmit = (event) => {
  event.preventDefault();
  state.posted = textField.value;
  send({ type: "send", text: state.posted });
};
query("#done").onclick = withoutBounce(BOUNCE_MS, () =>
  sendOnce({ type: "done", job: state.me?.hand?.id }),
);
query("#restart").onclick = () => send({ type: "restart" });
for (const type of ["crash", "leave"]) {
  query(`#${type}`).onclick = async () => {
    if (await confirmed(`#ask-${type}`)) send({ type });
  };
}
render();
