// Shortening long names without making any two read alike.

const AROUND = 8; // letters that are kept on each side of a difference, and at the end

/** Return a function that cuts one of `names` to about `room` letters, keeping what sets it apart. */
export function labeller(names, room) {
  const sorted = names.toSorted();
  const letters = sorted.map((name) => [...name]);
  // The length of the prefix that each name shares with the next.
  const shared = letters.slice(1).map((name, index) => sharedPrefixLength(letters[index], name));

  /** The positions at which the name at `index` first differs from each of the other names. */
  function differencesOf(index) {
    const positions = new Set();
    // In sorted order, two names share the shortest of the prefixes shared by the neighbours between them.
    for (const outwards of [shared.slice(0, index).reverse(), shared.slice(index)]) {
      let shortest = Infinity;
      for (const length of outwards) {
        shortest = Math.min(shortest, length);
        positions.add(shortest);
      }
    }
    return [...positions];
  }

  return (name) => {
    const index = sorted.indexOf(name);
    const own = [...name];
    if (own.length <= room) return name;
    const places = [own.length, ...(index < 0 ? [] : differencesOf(index))];
    const isKept = (at) => at < room - 2 * AROUND || places.some((place) => Math.abs(at - place) <= AROUND);
    const shown = (letter, at) => {
      if (isKept(at)) return letter;
      return isKept(at - 1) ? "…" : "";
    };
    return own.map(shown).join("");
  };
}

function sharedPrefixLength(a, b) {
  const firstDifference = a.findIndex((letter, at) => letter !== b[at]);
  return firstDifference < 0 ? a.length : firstDifference;
}
