// A form's fields. A field, or a group of them, is a part: {element, read}. `read` returns its value or
// throws a FieldError.

import { h, select, update } from "../dom.js";
import { count, inLargestUnit, plural, precise, SECONDS_IN, withoutFloatError } from "../format.js";
import { FieldError } from "./problems.js";
import { readNames, readNumber } from "./parsing.js";

/** @typedef {{hint?: string, beside?: Node}} Extras */
/**
 * @typedef {object} NumberExtras
 * @property {string} [blank] Its placeholder. With one, it may be left empty, and then reads as null.
 * @property {(value: number) => string} [show] Writes the stored value.
 * @property {(number: number) => number} [convert] Checks and scales the typed number.
 */
/** @typedef {Extras & NumberExtras} NumberOptions */

const UNITS = Object.fromEntries(Object.keys(SECONDS_IN).map((unit) => [unit, `${unit}s`]));
const NAMES_SHOWN = 12;
const INVISIBLE = /^[\s\p{Cf}\p{Default_Ignorable_Code_Point}\u2800]*$/u;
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

export const codeArea = (text, placeholder, rows = 3) =>
  textArea(text, { class: "code", spellcheck: "false", autocapitalize: "none", placeholder, rows });

/** Return the name of a new arm or metric, or throw to say what is wrong with it. */
export function checkName(name, noun, longest) {
  insist(name, `Give the ${noun} a name.`);
  insist(!INVISIBLE.test(name), "A name needs at least one character that can be seen.");
  insist([...name].length <= longest, `A name can be at most ${count(longest)} characters.`);
  return name;
}

/** Make a field for a list of names. It shows them as they will be stored, and `parse` gets that list. */
export function namesField(place, label, { noun, prompt, parse, ...attributes }) {
  const hint = h("span.names", { "aria-live": "polite" });
  const input = textArea("", { ...attributes, oninput: draw });

  function draw() {
    const names = readNames(input.value);
    update(
      hint,
      names.length ? `${plural(names.length, noun)}:` : prompt,
      names.slice(0, NAMES_SHOWN).map((name) => h("bdi.badge.clipped", {}, name)),
      names.length > NAMES_SHOWN && "…",
    );
  }

  draw();
  return field(place, label, input, { hint, parse: (text) => parse(readNames(text)) });
}

/**
 * Make a field for a number. It is shown rounded, but reads as `value` exactly until it is changed.
 * @param {string} place
 * @param {string} label
 * @param {number | null} value
 * @param {NumberOptions} [options]
 */
export function numberField(place, label, value, options = {}) {
  const { blank, show = precise, convert = (number) => number, ...extras } = options;
  const input = h("input", {
    value: value == null ? "" : show(value),
    placeholder: blank,
    autocomplete: "off",
  });
  const unit = extras.beside instanceof HTMLSelectElement ? extras.beside : null;
  const typed = () => `${input.value} ${unit?.value}`;
  const typedAtFirst = typed();

  function parse(text) {
    if (value != null && typed() === typedAtFirst) return value;
    const number = readNumber(text);
    insist(number !== null || blank, "Type a number.");
    return number === null ? null : convert(number);
  }
  return field(place, label, input, { ...extras, parse });
}

/** Make a field for a share, which is typed as a percentage. */
export function percentField(place, label, value, options) {
  function convert(number) {
    insist(number >= 0 && number <= 100, "Type a percentage from 0 to 100.");
    return withoutFloatError(number / 100);
  }
  const show = (share) => precise(Number((100 * share).toPrecision(3)));
  return numberField(place, label, value, { ...options, show, convert, beside: h("span.muted", {}, "%") });
}

/** Make a field for a moment in the browser's time zone. It reads as the API writes a time, or as null. */
export function timeField(place, label) {
  const input = h("input", { type: "datetime-local", min: "1970-01-02T00:00", max: "9998-01-01T00:00" });
  function parse(text) {
    insist(input.validity.valid, "Give a whole date and time, or leave this empty.");
    return text ? new Date(text).toISOString() : null;
  }
  return field(place, label, input, { parse });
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
  return numberField(place, label, seconds, {
    ...options,
    show: () => precise(number),
    convert,
    beside: units,
  });
}

/** Fold fields away under a title. */
export const section = (title, ...content) =>
  h("details", {}, h("summary", {}, title), h("div.fields", {}, content));

/** Put fields side by side. */
export const pair = (...parts) => h("div.pair", {}, elementsOf(...parts));

export const elementsOf = (...parts) => parts.map((part) => part.element);

/** Read an object of parts into an object of their values. */
export const readAll = (parts) =>
  Object.fromEntries(Object.entries(parts).map(([name, part]) => [name, part.read()]));
