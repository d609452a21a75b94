// The selected event with its links, or the summary of the selected interval.

import { KIND_TITLES } from "../constants.js";
import { summarise } from "../data/queries.js";
import { byId, fieldList, hint, make, swatch } from "../dom.js";
import { css } from "../draw/palette.js";
import { duration, exact } from "../format.js";
import { describe } from "./describe.js";
import { actionOf } from "./summary-panel.js";
import { sortableTable } from "./table.js";

/** @import { TimelineView } from "../timeline.js" */

/** An interval is summed up once it has stopped changing for this long. */
const SETTLE_MS = 80;
/** @type {Column[]} */
const INTERVAL_COLUMNS = [
  { key: "name", heading: "name", unit: "name" },
  { key: "kind", heading: "kind", unit: "text" },
  { key: "count", heading: "calls", unit: "count" },
  { key: "total_ns", heading: "total", unit: "ns" },
];

/** @param {TimelineView} timeline */
export function bindSelection(timeline) {
  const panel = byId("selection");
  let pending = new AbortController();
  const update = () => {
    pending.abort();
    pending = new AbortController();
    const { interval } = timeline.settings.state;
    if (interval) panel.replaceChildren(...aboutInterval(timeline, interval, pending.signal));
    else if (timeline.selection) panel.replaceChildren(...aboutEvent(timeline, timeline.selection));
    else
      panel.replaceChildren(
        hint(
          "Click an event for its fields and links, or drag with Shift held to sum up an interval.",
        ),
      );
  };
  timeline.addEventListener("selection", update);
  timeline.settings.watch(["interval", "filter"], update);
}

/** @param {TimelineView} timeline @param {{event: TraceEvent, links: Link[]}} selection */
function aboutEvent(timeline, { event, links }) {
  const { trace, appendix, palette } = timeline;
  const [name, label] = [trace.manifest.names[event.name], trace.label(event.name)];
  const buttons = links.map(({ relation, event: other, last }) => {
    const lead = other.start - event.start;
    return make(
      "button",
      {
        type: "button",
        className: last ? "link last" : "link",
        onclick: () => timeline.reveal(other),
      },
      make("b", {}, relation),
      make(
        "span",
        {},
        swatch(css(palette.ofProcess(other.process))),
        `${trace.processTitle(other.process)} · ${trace.label(other.name)}`,
      ),
      make(
        "small",
        { title: "Its start, from the start of this event" },
        `${lead < 0 ? "−" : "+"}${duration(Math.abs(lead))}`,
      ),
    );
  });
  return [
    make("h2", {}, swatch(css(palette.ofProcess(event.process))), label),
    ...(name === label ? [] : [make("code", { className: "signature" }, name)]),
    fieldList(describe(trace, appendix, event)),
    ...(links.length ? [make("h3", {}, "Links"), ...buttons] : []),
    hint(`F zooms to this event${links.length ? "; L follows the first link" : ""}.`),
  ];
}

/** @param {TimelineView} timeline @param {Span} interval @param {AbortSignal} signal */
function aboutInterval(timeline, interval, signal) {
  const { trace, store, processes } = timeline;
  const [from, to] = interval.map(Math.round);
  const placeholder = hint("Adding up…");
  setTimeout(async () => {
    if (signal.aborted) return;
    const totals = await summarise(store, processes, [from, to], signal, (done) => {
      placeholder.textContent = `Adding up… ${Math.floor(100 * done)}%. Filter the lanes for a quicker answer.`;
    });
    const rows = totals.map((total) => ({
      ...total,
      name: trace.manifest.names[total.name],
      short_name: trace.label(total.name),
      kind: KIND_TITLES[total.kind],
    }));
    placeholder.replaceWith(
      rows.length
        ? sortableTable(INTERVAL_COLUMNS, rows, (row) => actionOf(timeline, row))
        : hint("No events."),
    );
  }, SETTLE_MS);
  const isPartial = [...processes].some((process) => to > store.detailEnd(process));
  const whose = timeline.settings.state.filter.trim()
    ? "the ranks that pass the filter"
    : "all ranks";
  return [
    make("h2", {}, `Interval of ${exact(to - from)}`),
    fieldList([
      ["From", exact(from)],
      ["To", exact(to)],
    ]),
    hint(
      `Time inside the interval, summed over ${whose}.${isPartial ? " Events that the size limit left out are not counted." : ""}`,
    ),
    placeholder,
  ];
}
