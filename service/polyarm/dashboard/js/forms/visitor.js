// Describing a visitor, by choosing among what the model knows or by typing. `known` is the report's list of
// the fields that the model can read. Both parts read as a context, or as null.

import { h, select } from "../dom.js";
import { quoted } from "../format.js";
import { isObject } from "../json.js";
import { excerpt } from "../wording.js";
import { checkField, codeArea, elementsOf, field, section } from "./fields.js";
import { readContext, readNames, readNumber, readValue } from "./parsing.js";

const FEW = 4;
const FLAGS = { true: ["true", "yes", "y", "on", "1"], false: ["false", "no", "n", "off", "0"] };
const REQUEST_FIELDS = ["experiment", "key", "eligible", "context", "count"];

/** Make a control for each known field, filled in from `context`. */
export function choosingPart(known, context) {
  const parts = known.map((each, index) =>
    CONTROLS[each.kind](
      `known.${index}`,
      each,
      Object.hasOwn(context, each.name) ? context[each.name] : null,
    ),
  );
  const fields = (some) => h("div.pair", {}, elementsOf(...some));
  const more = section("More fields", fields(parts.slice(FEW)));
  more.open = known.slice(FEW).some(({ name }) => Object.hasOwn(context, name));

  function read() {
    const given = parts
      .map((part, index) => [known[index].name, part.read()])
      .filter(([, value]) => value !== null);
    return given.length ? Object.fromEntries(given) : null;
  }
  return { element: [fields(parts.slice(0, FEW)), parts.length > FEW && more], read };
}

const CONTROLS = {
  // A value is sent as text, which the model reads as it does the same number or flag.
  category(place, { name, values }, chosen) {
    const sorted = values.toSorted((a, b) => a.localeCompare(b, "en", { numeric: true }));
    const menu = select(
      Object.fromEntries(sorted.map((value, index) => [index, excerpt(value) || "(empty)"])),
    );
    menu.prepend(h("option", { value: "" }, "Not sent"));
    menu.selectedIndex = sorted.indexOf(chosen) + 1;
    return field(place, name, menu, { parse: (index) => (index ? sorted[index] : null) });
  },

  number(place, known, chosen) {
    const placeholder = known.values.length ? `Such as ${known.values[0]}` : "A number";
    const input = h("input", { value: chosen, placeholder, autocomplete: "off" });
    const parse = (text) => (text.trim() ? (spelling(known.values, text) ?? readCodeOrNumber(text)) : null);
    const options = known.values.map((value) => h("option", { value }));
    const suggestions = h("datalist", { id: `${place}-values` }, options);
    input.setAttribute("list", suggestions.id);
    return field(place, known.name, input, { parse, beside: suggestions });
  },

  list(_, { name, values }, chosen) {
    const isChosen = (value) => Array.isArray(chosen) && chosen.includes(value);
    const boxes = values.map((value) => h("input", { type: "checkbox", checked: isChosen(value) }));
    const option = (value, index) => h("label.check", {}, boxes[index], h("bdi", {}, excerpt(value)));
    const element = h("fieldset.field.tags", {}, h("legend", {}, name), h("div", {}, values.map(option)));
    function read() {
      const ticked = values.filter((_, index) => boxes[index].checked);
      return ticked.length ? ticked : null;
    }
    return { element, read };
  },

  presence(place, { name }, chosen) {
    const box = checkField(place, `${name} is sent`, chosen !== null);
    return { element: box.element, read: () => (box.read() ? "any value" : null) };
  },
};

/** Make a field for lines or JSON. `knownNow` returns the known fields. */
export function typingPart(text, knownNow) {
  function parse(typed) {
    const known = knownNow();
    const context = readContext(typed, (name, value) => asKnown(known, name, value));
    return isRequestBody(context) ? (context.context ?? null) : context;
  }
  return field("context", "Visitor's context", codeArea(text, "device: ios"), {
    hint: "A field on each line, or the JSON that your code sends.",
    parse,
  });
}

/** No field of a context can hold an object, so one that has such a `context` is a whole select or rank. */
const isRequestBody = (json) =>
  isObject(json?.context) ||
  (json?.context === null && Object.keys(json).every((name) => REQUEST_FIELDS.includes(name)));

/** Read a typed line as the field and the value that the model knows, however they were spelt. */
function asKnown(known, typedName, text) {
  const name =
    spelling(
      known.map((each) => each.name),
      typedName,
    ) ?? typedName;
  const { kind, values = [] } = known.find((each) => each.name === name) ?? {};
  if (/^["[]/.test(text)) return [name, readValue(text)];
  if (kind === "list") return [name, readNames(text).map((tag) => spelling(values, tag) ?? tag)];
  const flag = Object.keys(FLAGS).find(
    (each) => values.includes(each) && FLAGS[each].includes(text.toLowerCase()),
  );
  const value = spelling(values, text) ?? flag;
  if (value !== undefined || kind !== "number") return [name, value ?? readValue(text)];
  try {
    return [name, readCodeOrNumber(text)];
  } catch {
    throw new Error(`Give ${quoted(name)} a number, such as 2.5.`);
  }
}

/** The one of `choices` that is `text`, if need be in another case. */
function spelling(choices, text) {
  const typed = text.trim();
  return choices.includes(typed)
    ? typed
    : choices.find((choice) => choice.toLowerCase() === typed.toLowerCase());
}

/** A leading zero marks a code, such as a zip code, as it does for the model. */
const readCodeOrNumber = (text) => (/^0\d+$/.test(text.trim()) ? text.trim() : readNumber(text));

/** Say which parts of a context mean nothing to the model, so that its answer is not taken for theirs. */
export function doubtsAbout(context, { known, unused }) {
  return Object.entries(context ?? {}).flatMap(([name, value]) => {
    const { kind, values } = known.find((each) => each.name === name) ?? {};
    const isVector = Array.isArray(value) && value.some((item) => typeof item !== "string");
    if (unused.some((each) => each.name === name) && !kind) return `${quoted(name)} makes no difference.`;
    if (value === null || isVector || !known.length) return [];
    if (!kind) return `${quoted(name)} is not among the commonest fields, so it may make no difference.`;
    if (kind === "presence" || (kind === "number" && !Number.isNaN(Number(asText(value))))) return [];
    const strangers = [value]
      .flat()
      .map(asText)
      .filter((text) => !values.includes(text));
    return strangers.map((text) => `${quoted(excerpt(text))} is not a known value of ${quoted(name)}.`);
  });
}

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
