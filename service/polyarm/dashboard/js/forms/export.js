// Exporting the log. The browser's own download writes it to disk as it comes, so its size does not matter.

import { api } from "../api.js";
import { h, select } from "../dom.js";
import { openDialog } from "./dialog.js";
import { field } from "./fields.js";

const FORMATS = { csv: "CSV", jsonl: "JSON Lines" };

export function openExportDialog(id) {
  const format = field("format", "Format", select(FORMATS, "csv"), {
    hint: "Follow it or cancel it in your browser's downloads. If it fails there, export it again from here.",
  });

  async function send(signal) {
    await api.experiment(id); // throws if it has been deleted, which a download could not report
    const href = await api.logLink(id, format.read());
    signal.throwIfAborted();
    h("a", { href, download: `${id}-decisions.${format.read()}` }).click();
  }

  openDialog({
    title: "Export the log",
    about: id,
    action: "Download",
    content: [
      h("p.muted", {}, "Every decision, oldest first, with its arm, probability and reward."),
      format.element,
    ],
    plan: () => ({ send }),
  });
}
