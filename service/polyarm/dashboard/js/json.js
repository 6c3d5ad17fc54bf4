// Parsing and comparing JSON without losing how its numbers were written.

/** Parse JSON so that a number such as 1.0, or one of twenty digits, is written back unchanged. */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, context) =>
    context && typeof value === "number" && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value,
  );
}

/** Whether two values mean the same, however their numbers are written. */
export function isSame(a, b) {
  const plain = (value) => JSON.stringify(JSON.parse(JSON.stringify(value ?? null)));
  return plain(a) === plain(b);
}

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

/** Whether `whole` has all that `part` has. Objects in it, at any depth, may have more fields. */
export function contains(whole, part) {
  if (!isObject(whole) || !isObject(part)) return isSame(whole, part);
  return Object.keys(part).every((name) => Object.hasOwn(whole, name) && contains(whole[name], part[name]));
}

export const pick = (object, names) => Object.fromEntries(names.map((name) => [name, object[name]]));

/** The fields of `after` that are written differently in `before`. */
export function differences(before, after) {
  const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]);
  return Object.fromEntries(Object.entries(after).filter(differs));
}
