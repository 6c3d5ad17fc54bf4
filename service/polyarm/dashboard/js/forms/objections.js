// Why a form that is filled in rightly has not been sent yet, and how its dialog shows that.

import { changeInWords } from "../changes.js";
import { h } from "../dom.js";
import { dateTime, plural } from "../format.js";
import { author, excerpt } from "../wording.js";

const CHANGES_SHOWN = 5;

export class Objection extends Error {
  /** Whether the user can go ahead all the same. */
  canBeOverruled = true;
}

/** Someone else has changed what an edit rests on. With an `obstacle`, it can no longer be made. */
export class Conflict extends Objection {
  constructor(revisions, obstacle) {
    super(obstacle || "Your change has not been made. Going ahead overrules only what it clashes with.");
    this.revisions = revisions;
    this.canBeOverruled = !obstacle;
  }

  content() {
    const earlier = this.revisions.length - CHANGES_SHOWN;
    return [
      this.revisions.length > 0 && [
        h("strong", {}, "Changed since you opened this:"),
        h(
          "ul",
          {},
          this.revisions.slice(0, CHANGES_SHOWN).map(revisionLine),
          earlier > 0 && h("li", {}, `And ${plural(earlier, "earlier change")}`),
        ),
      ],
      h("p", {}, this.message),
    ];
  }
}

/** What an edit would do that the user may not expect, or could not undo. */
export class Warning extends Objection {
  constructor(sentences) {
    super(sentences.join(" "));
    this.sentences = sentences;
  }

  content() {
    return this.sentences.map((sentence) => h("p", {}, sentence));
  }
}

function revisionLine({ at, by, change }) {
  // The words only say that these have changed, but whoever may overwrite one needs to see it.
  const texts = [change.description, change.payload, change.features].filter((value) => value != null);
  return h(
    "li",
    {},
    changeInWords(change, excerpt),
    texts.map((value) => h("small.code", {}, excerpt(JSON.stringify(value), 200))),
    h("small", {}, h("bdi", {}, author(by)), `, ${dateTime(at)}`),
  );
}
