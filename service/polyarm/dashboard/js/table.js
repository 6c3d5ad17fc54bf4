import { h } from "./dom.js";

/**
 * Make a table with a row for each item. A column is {title, kind, cell}: `kind` is its cells' class, and
 * `cell(item)` their content. The first column heads its row. On a phone, each row becomes a card.
 */
export function table(label, columns, items, attributesOf = (_item) => ({})) {
  const heading = ({ title, kind, hint }) => h("th", { scope: "col", class: kind, title: hint }, title);
  const row = (item) =>
    h(
      "tr",
      attributesOf(item),
      columns.map(({ title, kind, cell }, index) =>
        index
          ? h("td", { class: kind, "data-title": title }, cell(item))
          : h("th", { scope: "row", class: kind }, cell(item)),
      ),
    );
  return h(
    "table",
    { "aria-label": label },
    h("thead", {}, h("tr", {}, columns.map(heading))),
    h("tbody", {}, items.map(row)),
  );
}

/** Make a bar in its row's colour, filled to a fraction. */
export const bar = (fraction) => h("div.bar", {}, h("span", { style: `--share: ${fraction}` }));
