// Reading what people type. Each reader throws an Error that can be shown beside its field.

import { isSame, parseExactly } from "../json.js";

const GROUPED = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// A comma that does not group thousands, or a Chinese or Japanese comma.
const COMMA_BETWEEN_NAMES = /(?<!\d),|,(?!\d{3}(?!\d))|[，、]/;

/** @type {(text: string, separator?: string | RegExp) => string[]} */
const linesOf = (text, separator = "\n") =>
  text
    .split(separator)
    .map((line) => line.trim())
    .filter(Boolean);

/** Read a number, or null if blank. A comma groups thousands, as in 1,000, or else is a decimal mark. */
export function readNumber(text) {
  const typed = text.trim().replace("−", "-");
  if (!typed) return null;
  const plain = GROUPED.test(typed) ? typed.replaceAll(",", "") : typed.replace(",", ".");
  if (!DECIMAL.test(plain) || !Number.isFinite(Number(plain))) throw new Error("Type a number, such as 2.5.");
  return Number(plain);
}

/** Read one name from each line. A single line is split at its commas, except inside a number like 1,000. */
export function readNames(text) {
  const lines = linesOf(text, /[\n\t]/);
  return lines.length === 1 ? linesOf(lines[0], COMMA_BETWEEN_NAMES) : lines;
}

export function readPayload(text) {
  try {
    return text.trim() ? parseExactly(text) : null;
  } catch (error) {
    throw new Error(`This is not valid JSON. Plain text needs "double quotes". ${error.message}`);
  }
}

export const writePayload = (payload) => (payload === null ? "" : JSON.stringify(payload, null, 2));

/** Read a context or an arm's features, from lines such as "device: ios" or from JSON. Null if blank. */
export function readContext(text) {
  if (text.trim().startsWith("{")) return readPayload(text);
  const context = new Map();
  for (const line of linesOf(text)) {
    const [, name, value] = line.match(/^([^:=]+?)\s*[:=]\s*(.*)$/) ?? [];
    if (!name) throw new Error(`Write “${line}” as a name, a colon and a value, as in “device: ios”.`);
    if (context.has(name)) throw new Error(`“${name}” is given twice.`);
    if (value) context.set(name, readValue(value));
  }
  return context.size ? Object.fromEntries(context) : null;
}

function readValue(text) {
  try {
    return parseExactly(text);
  } catch {
    return text;
  }
}

/** Write a context so that `readContext` gives it back: as lines, or as JSON if a name is unusual. */
export function writeContext(context) {
  const fields = Object.entries(context ?? {});
  if (fields.some(([name]) => !/^\w[\w.-]*$/.test(name))) return writePayload(context);
  const needsNoQuotes = (value) =>
    typeof value === "string" && /^\S(.*\S)?$/.test(value) && isSame(readValue(value), value);
  return fields
    .map(([name, value]) => `${name}: ${needsNoQuotes(value) ? value : JSON.stringify(value)}`)
    .join("\n");
}
