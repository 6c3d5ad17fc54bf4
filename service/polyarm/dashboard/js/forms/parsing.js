// Reading what people type. Each reader throws an Error that can be shown beside its field.

import { isSame, parseExactly } from "../json.js";

const GROUPED = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const SEMICOLON = /[;；]/;
// A Chinese or Japanese comma, or one that cannot be grouping thousands.
const PLAIN_COMMA = /[，、]|(?<!\d),|,(?!\d{3}(?!\d))/;
// Where no space tells the two apart, only a price or a group such as "000" shows that a comma is in a number.
const TIGHT_COMMA = new RegExp(`${PLAIN_COMMA.source}|(?<!\\p{Sc}[\\d,]+),(?!0)`, "u");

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

/** Read one name from each line. A single line is split at its semicolons, or else at its commas. */
export function readNames(text) {
  const lines = linesOf(text, /[\n\t]/);
  if (lines.length !== 1) return lines;
  const [line] = lines;
  if (SEMICOLON.test(line)) return linesOf(line, SEMICOLON);
  return linesOf(line, /[\s，、]/.test(line) ? PLAIN_COMMA : TIGHT_COMMA);
}

export function readPayload(text) {
  try {
    return text.trim() ? parseExactly(text) : null;
  } catch (error) {
    throw new Error(`This is not valid JSON. Plain text needs "double quotes". ${error.message}`);
  }
}

export const writePayload = (payload) => (payload === null ? "" : JSON.stringify(payload, null, 2));

/**
 * Read a context or an arm's features, from lines such as "device: ios" or from JSON. Null if blank.
 * `readField` turns a line's name and text into a name and a value.
 */
export function readContext(text, readField = (name, value) => [name, readValue(value)]) {
  if (text.trim().startsWith("{")) return readPayload(text);
  const context = new Map();
  for (const line of linesOf(text)) {
    const [, typedName, typed] = line.match(/^([^:=]+?)\s*[:=]\s*(.*)$/s) ?? [];
    if (!typedName) throw new Error(`Write “${line}” as a name, a colon and a value, as in “device: ios”.`);
    if (!typed) throw new Error(`Give “${typedName}” a value, or remove its line.`);
    const [name, value] = readField(typedName, typed);
    if (context.has(name)) throw new Error(`“${name}” is given twice.`);
    context.set(name, value);
  }
  return context.size ? Object.fromEntries(context) : null;
}

/** Read text as JSON if it is that, and otherwise as it is. */
export function readValue(text) {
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
