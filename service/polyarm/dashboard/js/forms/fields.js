// A form's fields. A field, or a group of them, is a part: {element, read}. `read` returns its value or
// throws a FieldError.

import { h, select } from "../dom.js";
import { precise, inLargestUnit, SECONDS_IN, withoutFloatError } from "../format.js";
import { FieldError } from "./problems.js";
import { readNumber } from "./parsing.js";

/** @typedef {{hint?: string, beside?: Node}} Extras */
/** @typedef {Extras & {blank?: string, convert?: (number: number) => number}} NumberOptions */

const UNITS = Object.fromEntries(Object.keys(SECONDS_IN).map((unit) => [unit, `${unit}s`]));
let fields = 0;

/**
 * Make a labelled field. `place` is its name in the API, such as "reward.cap", so that an error can find it.
 * `parse` reads the text, or throws to say what is wrong.
 * @param {string} place
 * @param {string} label
 * @param {HTMLInputElement} input
 * @param {Extras & {parse?: (text: string) => any}} [options]
 */
export function field(place, label, input, { hint, beside, parse = (text) => text } = {}) {
  const id = (input.id = `field-${++fields}`);
  input.setAttribute("aria-describedby", `${id}-hint ${id}-problem`);
  const caption = h("label", { for: id }, label);
  const element = h(
    "div.field",
    { "data-place": place },
    input.type === "checkbox"
      ? h("div.check", {}, input, caption)
      : [caption, h("div.row", {}, input, beside)],
    h("p.problem", { id: `${id}-problem`, role: "alert" }),
    h("small", { id: `${id}-hint` }, hint),
  );
  function read() {
    try {
      return parse(input.value);
    } catch (error) {
      throw new FieldError(place, error.message);
    }
  }
  return { element, input, read };
}

/** In a `parse` function, refuse the text with this message unless the condition is true. */
export function insist(condition, problem) {
  if (!condition) throw new Error(problem);
}

export function checkField(place, label, checked, hint) {
  const input = h("input", { type: "checkbox", checked });
  return field(place, label, input, { hint, parse: () => input.checked });
}

export function textArea(text, attributes) {
  const rows = Math.min(Math.max(text.split("\n").length, attributes.rows ?? 3), 10);
  return h("textarea", { ...attributes, rows }, text);
}

/**
 * Make a field for a number. With `blank`, its placeholder, it may be left empty and then reads as null.
 * `convert` checks and scales the number.
 * @param {string} place
 * @param {string} label
 * @param {number | null} value
 * @param {NumberOptions} [options]
 */
export function numberField(place, label, value, { blank, convert = (number) => number, ...options } = {}) {
  const input = h("input", {
    value: value === null ? "" : precise(value),
    placeholder: blank,
    autocomplete: "off",
  });
  function parse(text) {
    const number = readNumber(text);
    insist(number !== null || blank, "Type a number.");
    return number === null ? null : convert(number);
  }
  return field(place, label, input, { ...options, parse });
}

export function percentField(place, label, value, hint) {
  function convert(number) {
    insist(number >= 0 && number <= 100, "Type a percentage from 0 to 100.");
    return withoutFloatError(number / 100);
  }
  const shown = Number((100 * value).toPrecision(3));
  return numberField(place, label, shown, { hint, convert, beside: h("span.muted", {}, "%") });
}

/**
 * Make a field for a number and a unit of time, which reads as seconds. `longest` is its limit, as
 * [days, the same in words].
 * @param {string} place
 * @param {string} label
 * @param {number | null} seconds
 * @param {NumberOptions & {unit?: string, longest?: [number, string]}} options
 */
export function durationField(place, label, seconds, { unit, longest = [36_500, "100 years"], ...options }) {
  const [number, shownUnit] = seconds ? inLargestUnit(seconds) : [null, unit];
  const units = select(UNITS, shownUnit, { "aria-label": `Unit of “${label}”` });
  function convert(number) {
    const typed = withoutFloatError(number * SECONDS_IN[units.value]);
    insist(typed >= 1, "This must be at least a second.");
    insist(typed <= longest[0] * SECONDS_IN.day, `This can be at most ${longest[1]}.`);
    return typed;
  }
  return numberField(place, label, number, { ...options, convert, beside: units });
}

/** Put fields side by side. */
export const pair = (...parts) => h("div.pair", {}, elementsOf(...parts));

export const elementsOf = (...parts) => parts.map((part) => part.element);

/** Read an object of parts into an object of their values. */
export const readAll = (parts) =>
  Object.fromEntries(Object.entries(parts).map(([name, part]) => [name, part.read()]));
