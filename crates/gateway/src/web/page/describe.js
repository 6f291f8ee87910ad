// Turns a message into words: a summary, and the fields that it unfolds to.

/* exported describeMessage, asText */

/** @typedef {{tag: string, summary: string, fields: [string, unknown][]}} Description */

/** @type {{rawJSON?: (text: string) => object} & JSON} */
const ExactJSON = JSON;

/**
 * @param {string} json What the gateway sent.
 * @param {boolean} isSymbol
 * @returns {Description}
 */
function describeMessage(json, isSymbol) {
  const { topic = "", properties = {}, value, frames, error } = parseExactly(json);
  const extras = Object.entries(properties).map(([key, text]) => field(`property ${key}`, text));
  if (frames) {
    const texts = Array.from(frames, (frame) => (frame.hex ? `hex ${frame.hex}` : frame));
    const fields = texts.map((text, index) => field(`frame ${index + 1}`, text));
    const summary = error ?? texts.join(" │ ");
    return { tag: error ? "not decoded" : topic, summary, fields: [...fields, ...extras] };
  }
  const isRecord = value instanceof Object && !Array.isArray(value);
  const fields = [...(isRecord ? Object.entries(value) : [field("value", value)]), ...extras];
  if (!isSymbol) return { tag: topic, summary: asText(value), fields };
  return { tag: value.topic ?? "not decoded", summary: summarizeSymbol(value), fields };
}

/** @type {(name: string, value: unknown) => [string, unknown]} */
const field = (name, value) => [name, value];

/** @param {Record<string, any>} event One of those that docs/symbol.md lists. */
function summarizeSymbol(event) {
  /** @type {(label: string, value: unknown) => string} */
  const part = (label, value) => (value ? `${label} ${asText(value)}` : "");
  /** @type {(text?: string) => string | undefined} */
  const short = (text) => text && `${text.slice(0, 6)}…${text.slice(-4)}`;
  /** @type {{id: string, amount: unknown}[]} */
  const mosaics = event.mosaics ?? [];
  const parts = [
    event.error,
    event.topic !== "block" && event.type_name,
    part("height", event.height),
    part("epoch", event.epoch),
    part("code", event.code?.toString(16).toUpperCase().replace(/^/, "0x")),
    part("by", short(event.signer_address)),
    event.recipient_address
      ? part("to", short(event.recipient_address))
      : part("for", short(event.address)),
    ...mosaics.map(({ id, amount }) => `${asText(amount)} of ${short(id)}`),
    !event.signer_address && part("hash", short(event.entity_hash)),
    event.message && `“${event.message}”`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * Text stays as it is, and any other value is written as JSON.
 * @param {unknown} value
 */
function asText(value, indent = 0) {
  return typeof value === "string" ? value : JSON.stringify(value, null, indent);
}

/**
 * Keeps every digit of a 64-bit number, in the browsers that can.
 * @param {string} json
 */
function parseExactly(json) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const revive = (_, value, context) => {
    const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return (isRounded && context && ExactJSON.rawJSON?.(context.source)) || value;
  };
  return JSON.parse(json, revive);
}
