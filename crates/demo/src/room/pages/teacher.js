// The teacher's page: the room as the server reports it, and the controls.
/* global query, write, show, drawList, drawTag, confirmed, dismiss, stored, store, connect */
/* global drawProducers, drawDevice, drawPeople, drawWires, animateMoves */

/** @typedef {{join: string, qr: string[], loopback: boolean}} Link */

const MEANINGS = {
  plain: "Everyone gets a job in turn, ready or not.",
  auto: "The default: a job goes to whoever is free, and is kept until it is done.",
};
const FULL = "Too many jobs are unfinished, so all producers wait.";
const RATES = [0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 20, 30, 50];
const MARKS = [1, 2, 5, 10, 20, 50, 100, 1000];
/** The button that each key presses. */
const KEYS = new Map([["s", "#flow"], ["f", "#flood"], ["c", "#explain"], ["j", "#invite"]]);
const STRIP_LENGTH = 24;
/** About this many characters of messages fit side by side. */
const MESSAGES_LENGTH = 90;

const state = {
  isConnected: false,
  isInviting: false,
  /** @type {Classroom | null} */
  room: null,
  /** The latest deliveries, until they have been set travelling. @type {Move[]} */
  freshMoves: [],
  /** The id of the person whose card was clicked last. */
  chosenId: 0,
};
let nextFrame = 0;

/** The projector shows the address bar, so the secret moves from there to this tab's storage. */
function takeSecret() {
  const secret = location.pathname.split("/")[2] || stored("sessionStorage", "secret");
  store("sessionStorage", "secret", secret);
  history.replaceState(null, "", "/teacher");
  return secret;
}

/** @param {any} message */
function receive(message) {
  if (message.type === "open" || message.type === "closed") {
    state.isConnected = message.type === "open";
  }
  if (message.type === "link") drawLink(message);
  if (message.type === "state") update(message);
  // A slow computer draws only the latest report, and so never falls behind.
  cancelAnimationFrame(nextFrame);
  nextFrame = requestAnimationFrame(render);
}

/** @param {Classroom} room */
function update(room) {
  const before = state.room;
  const moves = room.moves.filter(({ id }) => id > (before?.moves.at(-1)?.id ?? -1));
  // A reload leaves the code as it was. A new tab shows it, unless the room is under way.
  if (!before) {
    const choice = stored("sessionStorage", INVITING);
    invite(choice ? choice === "true" : !room.flow && !room.flood);
  }
  // The code stays up after the first person has joined, since the others are still scanning it.
  if (!room.people.length && before?.people.length) invite(true);
  if (before && moves.length) state.freshMoves = moves;
  state.room = room;
}

function render() {
  const { room, isInviting } = state;
  if (!room) return;
  show("#room", true);
  write("#mode", room.mode === "plain" ? "Plain mode" : "Auto mode");
  write("#meaning", room.full ? FULL : MEANINGS[room.mode]);
  query("#meaning").classList.toggle("warning", room.full);
  write("#sent", room.sent);
  write("#unfinished", room.waiting + room.held);
  write("#done", room.done);
  write("#returned", room.returned);
  write("#lost", room.lost);
  show("#returns", room.returned);
  query("#losses").classList.toggle("some", room.lost > 0);

  const messages = room.messages.filter((_, index, all) => {
    const length = all.slice(index).reduce((sum, { text }) => sum + [...text].length, 0);
    return length <= MESSAGES_LENGTH;
  });
  drawList("#messages", messages, (item, message) => {
    drawEnds(item, message);
    item.dataset.fate = message.fate;
    write(".typed", message.text, item);
    write(".fate", message.fate === "held" ? "" : message.fate, item);
  });
  query("#strip").style.setProperty("--length", String(STRIP_LENGTH));
  drawList("#strip", room.moves.slice(-STRIP_LENGTH), drawEnds);
  drawControls(room);

  query("#pipeline").classList.toggle("inviting", isInviting);
  show("#invitation", isInviting);
  for (const part of ["#senders", "#middle", "#pipeline svg"]) show(part, !isInviting);
  drawProducers(room);
  drawDevice(room);
  drawPeople(room);
  drawWires();
  const moves = state.freshMoves.splice(0);
  if (!isInviting) animateMoves(moves);
}

/** @param {HTMLElement} item @param {Move | Message} ends */
function drawEnds(item, { from, to }) {
  drawTag(query(".from", item), from);
  drawTag(query(".to", item), to);
}

/** @param {Classroom} room */
function drawControls({ flow, flood, rate, mark, mode, commands, people }) {
  query("#controls").toggleAttribute("disabled", !state.isConnected);
  query("#people").inert = !state.isConnected;
  if (!state.isConnected || !people.some(({ id }) => id === state.chosenId)) dismiss("#ask");
  write("#flow", flow ? "Stop flow" : "Start flow");
  write("#flood", flood ? "Stop flood" : "Start flood");
  query("#flood").classList.toggle("danger", flood);
  write("#rate", `${rate} a second`);
  write("#mark", `mark ${mark}`);
  query("#plain").setAttribute("aria-pressed", String(mode === "plain"));
  query("#auto").setAttribute("aria-pressed", String(mode === "auto"));
  query("#invite").setAttribute("aria-pressed", String(state.isInviting));
  show("#hwm-note", mode === "auto");
  write("#hwm-note span", mark);
  drawList("#commands", commands, (item, { what, command }) => {
    write("p", what, item);
    write("code", command, item);
  });
}

/** @param {Link} link */
function drawLink({ join, qr, loopback }) {
  write("#link", join.replace("/join/", "\n/join/"));
  show("#loopback", loopback);
  // A scanner needs a light border of four squares around the code.
  const border = 4;
  const canvas = /** @type {HTMLCanvasElement} */ (query("#code"));
  canvas.width = canvas.height = qr.length + 2 * border;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.fillStyle = "white";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.fillStyle = "black";
  qr.forEach((row, y) =>
    [...row].forEach((square, x) => square === "1" && pen.fillRect(x + border, y + border, 1, 1)),
  );
}

/** @param {boolean} isInviting */
function invite(isInviting) {
  state.isInviting = isInviting;
  store("sessionStorage", INVITING, String(isInviting));
  render();
}

const secret = takeSecret();
const INVITING = `${secret} inviting`;
const send = secret ? connect(`/teacher/${secret}`, receive) : () => {};
if (!secret) write("#notice", "Open the teacher's link that fanpipe demo room printed.");

/** What each control asks of the server, if anything.
 * @type {Record<string, (room: Classroom) => Record<string, unknown> | false>} */
const REQUESTS = {
  "#flow": ({ flow }) => ({ type: "flow", on: !flow }),
  "#flood": ({ flood }) => ({ type: "flood", on: !flood }),
  "#slower": ({ rate }) => ({ type: "rate", per_second: below(rate, RATES) }),
  "#faster": ({ rate }) => ({ type: "rate", per_second: above(rate, RATES) }),
  "#lower": ({ mark }) => below(mark, MARKS) < mark && { type: "mark", mark: below(mark, MARKS) },
  "#higher": ({ mark }) => above(mark, MARKS) > mark && { type: "mark", mark: above(mark, MARKS) },
  "#plain": ({ mode }) => mode !== "plain" && { type: "mode", mode: "plain" },
  "#auto": ({ mode }) => mode !== "auto" && { type: "mode", mode: "auto" },
  "#reset": () => ({ type: "reset" }),
};
/** @type {(value: number, steps: number[]) => number} */
const above = (value, steps) => steps.find((step) => step > value) ?? value;
/** @type {(value: number, steps: number[]) => number} */
const below = (value, steps) => steps.filter((step) => step < value).at(-1) ?? value;

for (const [button, requestFor] of Object.entries(REQUESTS)) {
  query(button).onclick = () => {
    const request = state.room && requestFor(state.room);
    if (!request) return;
    send(request);
    if (request.on) invite(false);
  };
}
query("#invite").onclick = () => invite(!state.isInviting);
query("#explain").onclick = () => confirmed("#terminals");
query("#people").onclick = async ({ target }) => {
  const card = /** @type {HTMLElement} */ (target).closest(".card");
  const person = state.room?.people.find(({ tag }) => tag === card?.getAttribute("data-owner"));
  if (!person) return;
  state.chosenId = person.id;
  drawTag(query("#ask .tag"), person.tag);
  write("#ask .typed", person.name);
  if (await confirmed("#ask")) send({ type: "remove", id: person.id });
  write("#ask .typed", "");
};
onkeydown = ({ key, ctrlKey, metaKey, altKey, repeat }) => {
  const button = KEYS.get(key.toLowerCase());
  if (button && !(ctrlKey || metaKey || altKey || repeat || query("dialog[open]"))) {
    query(button).click();
  }
};
onresize = render;
