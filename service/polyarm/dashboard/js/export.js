import { api } from "./api.js";
import { field, openDialog } from "./dialog.js";
import { h } from "./dom.js";

export function openExportDialog(id) {
  const formats = [h("option", { value: "csv" }, "CSV"), h("option", { value: "jsonl" }, "JSON Lines")];
  openDialog({
    title: "Export the log",
    action: "Download",
    content: [
      h("p.muted", {}, "Every decision, oldest first, with its arm, probability and reward."),
      field("Format", h("select", { name: "format" }, formats)),
    ],
    submit: ({ format }) => download(id, format),
  });
}

// A plain link could not carry the key.
async function download(id, format) {
  const href = URL.createObjectURL(await api.log(id, format));
  h("a", { href, download: `${id}-decisions.${format}` }).click();
  URL.revokeObjectURL(href);
}
