// Takes JSON text apart without changing any of it. A trip through `JSON.parse` would round big
// numbers, turn 1.0 into 1, drop repeated keys and move keys such as "10" to the front.

/* exported partsOf, membersOf, indent */

/** A deeper value would leave no room for its text. */
const MAX_INDENT = 16;

/**
 * Yields each bracket, comma and colon that is outside a string, with the text before it and the
 * number of brackets that are open after it.
 * @param {string} json
 */
function* punctuationOf(json) {
  let [isInString, depth, start] = [false, 0, 0];
  for (const { 0: mark, index } of json.matchAll(/\\.|["[\]{},:]/g)) {
    if (mark === '"') isInString = !isInString;
    if (mark === '"' || isInString) continue;
    depth += Number("[{".includes(mark)) - Number("]}".includes(mark));
    yield { before: json.slice(start, index).trim(), mark, index, depth };
    start = index + 1;
  }
}

/**
 * The text of each element of an array, or of each key and value of an object in turn.
 * @param {string} json
 */
function partsOf(json) {
  const parts = [];
  let start = json.search(/[[{]/) + 1;
  for (const { mark, index, depth } of punctuationOf(json)) {
    const endsPart = depth === 0 || (depth === 1 && ",:".includes(mark));
    if (!endsPart) continue;
    parts.push(json.slice(start, index).trim());
    start = index + 1;
  }
  return parts.filter(Boolean);
}

/**
 * The keys of an object, each with the text of its value.
 * @param {string} json
 */
function membersOf(json) {
  const parts = partsOf(json);
  /** @type {Map<string, string>} */
  const members = new Map();
  for (let at = 0; at < parts.length; at += 2) members.set(JSON.parse(parts[at]), parts[at + 1]);
  return members;
}

/**
 * Puts each element on a line of its own, and stops once the result is longer than `limit`.
 * @param {string} json
 * @param {number} limit
 */
function indent(json, limit) {
  let [text, lineBreak] = ["", ""];
  for (const { before, mark, depth } of punctuationOf(json)) {
    const newLine = `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
    if ("]}".includes(mark)) {
      const isEmpty = lineBreak && !before;
      text += isEmpty ? mark : lineBreak + before + newLine + mark;
    } else {
      text += lineBreak + before + (mark === ":" ? ": " : mark);
    }
    lineBreak = "[{,".includes(mark) ? newLine : "";
    if (text.length > limit) break;
  }
  return text || json;
}
