// Which arms get a colour. The colours themselves, Okabe and Ito's, are in base.css.

const COLOURS = 6;

/** An arm keeps its colour while it is pinned or among the busiest, and all the rest share a grey. */
export class Palette {
  #armOfColour = Array(COLOURS).fill(null);

  /** Give the colours to the pinned and busiest arms. An arm that already has one keeps it. */
  assign({ arms, pinned_arm }) {
    const priority = (arm) => (arm.name === pinned_arm ? Infinity : arm.selections);
    const busiest = new Set(arms.toSorted((a, b) => priority(b) - priority(a)).slice(0, COLOURS));
    const names = arms.filter((arm) => busiest.has(arm)).map((arm) => arm.name);
    const newcomers = names.filter((name) => !this.#armOfColour.includes(name));
    const nextArm = (name) => (names.includes(name) ? name : (newcomers.shift() ?? null));
    this.#armOfColour = this.#armOfColour.map(nextArm);
    return this;
  }

  get names() {
    return this.#armOfColour.filter((name) => name !== null);
  }

  /** The CSS variable that holds the arm's colour. */
  variable(name) {
    const index = this.#armOfColour.indexOf(name);
    return index < 0 ? "--arm-other" : `--arm-${index}`;
  }

  style(name) {
    return `--arm: var(${this.variable(name)});`;
  }
}
