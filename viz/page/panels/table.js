// A sortable table, drawn from its columns' metadata.

import { hint, make, withCode } from "../dom.js";
import { count, figure } from "../format.js";

const PAGE_ROWS = 100;
/** Kernels of one template differ at the end of their names, so a name is cut in its middle. */
const TAIL_CHARACTERS = 8;

/** @param {Column[]} allColumns @param {SummaryRow[]} rows
 * @param {(row: SummaryRow) => (() => void) | null} actionOf what a click on the row does */
export function sortableTable(allColumns, rows, actionOf) {
  if (!rows.length) return hint("Nothing of this kind was recorded.");
  const columns = arranged(allColumns);
  const body = make("tbody");
  const more = make("button", { type: "button", onclick: () => extend() });
  let sorted = rows;

  function extend() {
    const shown = body.rows.length;
    body.append(
      ...sorted
        .slice(shown, shown + Math.max(shown, PAGE_ROWS))
        .map((row) => line(columns, row, actionOf(row))),
    );
    more.hidden = body.rows.length >= rows.length;
    more.textContent = `Show more (${count(body.rows.length)} of ${count(rows.length)})`;
  }

  const headings = columns.map(({ key, heading, unit }) => {
    const cell = make("th", { className: unit, scope: "col" });
    const sort = () => {
      const isText = unit === "name" || unit === "text";
      const ascending = cell.ariaSort ? cell.ariaSort === "descending" : isText;
      for (const other of headings) other.ariaSort = null;
      cell.ariaSort = ascending ? "ascending" : "descending";
      sorted = rows.toSorted((a, b) =>
        compare(shownValue(a, key), shownValue(b, key), ascending ? 1 : -1),
      );
      body.replaceChildren();
      extend();
    };
    cell.append(make("button", { type: "button", onclick: sort }, heading));
    return cell;
  });
  extend();
  return make(
    "div",
    { className: "table" },
    make("table", {}, make("thead", {}, make("tr", {}, ...headings)), body),
    more,
  );
}

/** The first column stays in sight, and so names the row. Wide texts leave room for the first time.
 * @param {Column[]} columns */
function arranged(columns) {
  const lead = columns.find(({ unit }) => unit === "name") ?? columns[0];
  const rest = columns.filter((it) => it !== lead);
  const time = rest.findIndex(({ unit }) => unit === "ns");
  const wide = rest.findIndex(({ key }) => key === "function" || key === "where");
  if (wide >= 0 && wide < time) rest.splice(wide, 0, ...rest.splice(time, 1));
  return [lead, ...rest];
}

/** @param {SummaryRow} row @param {string} key */
function shownValue(row, key) {
  return (key === "name" ? (row.short_name ?? row.name) : row[key]) ?? null;
}

/** Absent figures come last in either direction.
 * @param {SummaryRow[string]} a @param {SummaryRow[string]} b @param {number} direction */
function compare(a, b, direction) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  return (
    direction *
    (typeof a === "number" ? a - b : String(a).localeCompare(String(b), "en", { numeric: true }))
  );
}

/** @param {Column[]} columns @param {SummaryRow} row @param {(() => void) | null} action */
function line(columns, row, action) {
  const cells = columns.map(({ key, unit }) => {
    const text = figure(shownValue(row, key), unit);
    const whole = unit === "ns" && row[key] !== null ? `${count(row[key])} ns` : text;
    const cell = make("td", { className: unit, title: key === "name" ? row.name : whole }, text);
    if (unit === "name" && text.length > 2 * TAIL_CHARACTERS) {
      const parts = [text.slice(0, -TAIL_CHARACTERS), text.slice(-TAIL_CHARACTERS)];
      cell.replaceChildren(make("div", {}, ...parts.map((part) => make("span", {}, part))));
    }
    if (key === "root" || key === "longer_in") cell.replaceChildren(...withCode(text));
    if (unit === "share" && row[key]) cell.style.setProperty("--share", `${row[key] * 100}%`);
    return cell;
  });
  const element = make("tr", {}, ...cells);
  if (action) {
    element.tabIndex = 0;
    element.onclick = action;
    element.onkeydown = ({ key }) => {
      if (key === "Enter") action();
    };
  }
  return element;
}
