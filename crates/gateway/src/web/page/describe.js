// Turns a message into words, and tells whether it belongs to a topic.

/* global partsOf, membersOf */
/* exported describe, matchesTopic */

/**
 * @typedef {object} Description
 * @property {string} topic What the gateway's filter looks at.
 * @property {string} tag
 * @property {string} format "json", or words for another kind of body, such as "text".
 * @property {string} body The message exactly as it came.
 * @property {string} summary
 * @property {[string, string][]} fields What came with the body.
 */

/** @type {WeakMap<Entry, Description>} */
const descriptions = new WeakMap();

/**
 * An entry is taken apart only when it is needed, since many are never shown.
 * @param {Entry} entry
 */
function describe(entry) {
  const describers = { sent: describeSent, symbol: describeSymbol, received: describeReceived };
  const kind = /** @type {keyof describers} */ (entry.kind);
  const description = descriptions.get(entry) ?? describers[kind](entry);
  descriptions.set(entry, description);
  return description;
}

/**
 * Whether the gateway would send this message to a subscriber of `topic`.
 * @param {Entry} entry
 * @param {string} topic
 */
function matchesTopic(entry, topic) {
  if (!topic || entry.topic === topic) return true;
  const own = describe(entry).topic;
  // A Symbol topic is NAME or NAME:ADDRESS, in any letter case and with or without dashes.
  /** @type {(text: string) => string} */
  const plain = (text) => text.replace(/[\s-]/g, "").toUpperCase();
  return entry.kind === "symbol" ? plain(own).startsWith(plain(topic)) : own.startsWith(topic);
}

/** @type {(entry: Entry) => Description} */
function describeSent({ text, topic, format = "text" }) {
  return { topic, tag: "sent", format, body: text, summary: text, fields: [] };
}

/** @type {(entry: Entry) => Description} */
function describeReceived({ text }) {
  const event = membersOf(text);
  const error = stringIn(event, "error");
  const frames = readFrames(event.get("frames") ?? "[]");
  const value = event.get("value");
  const { format, body } = value ? { format: "json", body: value } : frames;
  return {
    topic: stringIn(event, "topic") ?? frames.start,
    tag: error ? "not decoded" : (stringIn(event, "topic") ?? ""),
    format,
    body,
    summary: error ?? body,
    fields: Array.from(membersOf(event.get("properties") ?? "{}"), ([key, json]) => [
      `property ${key}`,
      json,
    ]),
  };
}

/** @param {string} json An array, in which each frame is a string or `{"hex":…}`. */
function readFrames(json) {
  /** @type {(string | {hex: string})[]} */
  const frames = JSON.parse(json);
  const [first = ""] = frames;
  const [format, text] = typeof first === "string" ? ["text", first] : ["hex", first.hex];
  // A topic is text that a person typed, so only the start of a binary frame can matter.
  const bytes = () => Uint8Array.from(text.slice(0, 2000).match(/../g) ?? [], (h) => +`0x${h}`);
  const start = format === "hex" ? new TextDecoder().decode(bytes()) : text;
  return frames.length === 1
    ? { start, format, body: text }
    : { start, format: `${frames.length} frames`, body: json };
}

/** @type {(entry: Entry) => Description} */
function describeSymbol({ text }) {
  const body = membersOf(text).get("value") ?? "{}";
  const event = membersOf(body);
  const name = stringIn(event, "topic");
  const topic = `${name ?? ""}:${stringIn(event, "address") ?? ""}`;
  const summary = summarizeSymbol(event);
  return { topic, tag: name ?? "not decoded", format: "json", body, summary, fields: [] };
}

/** @param {Map<string, string>} event One of those that docs/feeds/symbol.md lists. */
function summarizeSymbol(event) {
  /** @type {(label: string, text?: string) => string} */
  const part = (label, text) => (text && text !== "0" ? `${label} ${text}` : "");
  /** @type {(key: string, object?: typeof event) => string | undefined} */
  const short = (key, object = event) => stringIn(object, key)?.replace(/(.{6}).+(.{4})/, "$1…$2");
  const mosaics = partsOf(event.get("mosaics") ?? "[]").map(membersOf);
  const [code, message] = [event.get("code"), stringIn(event, "message")];
  // An event arrives once for each address that it concerns, and only this tells the rows apart.
  const role = ["signer", "recipient"].find(
    (role) => event.get(`${role}_address`) === event.get("address"),
  );
  const parts = [
    stringIn(event, "error"),
    part(role ? `for ${role}` : "for", short("address")),
    stringIn(event, "topic") !== "block" && stringIn(event, "type_name"),
    part("height", event.get("height")),
    part("epoch", event.get("epoch")),
    part("code", code && `0x${Number(code).toString(16).toUpperCase()}`),
    part("by", short("signer_address")),
    part("to", short("recipient_address")),
    ...mosaics.map((mosaic) => `${mosaic.get("amount")} of ${short("id", mosaic)}`),
    !event.has("signer_address") && part("hash", short("entity_hash")),
    message && `“${message}”`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @type {(object: Map<string, string>, key: string) => string | undefined} */
const stringIn = (object, key) => JSON.parse(object.get(key) ?? "null") ?? undefined;
