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

/** The fields of `after` that are written differently in `before`. */
export function differences(before, after) {
  const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]);
  return Object.fromEntries(Object.entries(after).filter(differs));
}
