// Exporting the log. The browser's own download writes it to disk as it comes, so its size does not matter.

import { api } from "../api.js";
import { h, select, update } from "../dom.js";
import { count, plural } from "../format.js";
import { openDialog } from "./dialog.js";
import { field } from "./fields.js";

const FORMATS = { csv: "CSV", jsonl: "JSON Lines" };

function sizeInWords({ in_log, decisions }) {
  const gone = decisions ? `, without the oldest ${count(decisions)}, which are no longer kept` : "";
  return `The log has ${plural(in_log, "decision")}${gone}. `;
}

export function openExportDialog(id) {
  const format = field("format", "Format", select(FORMATS, "csv"), {
    hint: "Follow it or cancel it in your browser's downloads. If it fails there, export it again from here.",
  });
  const size = h("span", {}, "The log has a row for each decision. ");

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
      h("p.muted", {}, size, "Each has its arm, probability and reward, and the oldest comes first."),
      format.element,
    ],
    refresh: async () => update(size, sizeInWords(await api.checkpoint(id))),
    plan: () => ({ send }),
  });
}
