// Shortening long names without making any two read alike.

const AROUND = 8; // letters that are kept on each side of a difference, and at the end

/** A function that cuts one of `names` to about `room` letters, keeping where it parts from the others. */
export function labeller(names, room) {
  const sorted = names.toSorted();
  const letters = sorted.map((name) => [...name]);
  const shared = letters.slice(1).map((name, index) => sharedStart(letters[index], name));

  function forksOf(index) {
    const forks = new Set();
    for (const outwards of [shared.slice(0, index).reverse(), shared.slice(index)]) {
      let least = Infinity;
      for (const length of outwards) forks.add((least = Math.min(least, length)));
    }
    return [...forks];
  }

  return (name) => {
    const index = sorted.indexOf(name);
    const own = [...name];
    if (own.length <= room) return name;
    const places = [own.length, ...(index < 0 ? [] : forksOf(index))];
    const isKept = (at) => at < room - 2 * AROUND || places.some((place) => Math.abs(at - place) <= AROUND);
    return own.map((letter, at) => (isKept(at) ? letter : isKept(at - 1) ? "…" : "")).join("");
  };
}

function sharedStart(a, b) {
  const fork = a.findIndex((letter, at) => letter !== b[at]);
  return fork < 0 ? a.length : fork;
}
