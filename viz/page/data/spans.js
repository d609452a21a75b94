// Waits, the critical path and counters: rows that have a start and a length.

import { bisect } from "./bisect.js";

/** @import { Store } from "./store.js" */

/** A frame draws at most this many one by one. */
const BUDGET = 60_000;

/** The blocks at hand for a view: exact ones if those are few enough, and otherwise binned ones.
 * @param {Store} store @param {"waits" | "path"} table @param {Iterable<number>} processes
 * @param {Span} view */
export function spansInView(store, table, processes, view) {
  const exact = [...processes].map((process) => ({
    process,
    entries: store.overlapping(table, process, view),
  }));
  let rows = 0;
  for (const { count, start_ns, end_ns } of exact.flatMap(({ entries }) => entries)) {
    const inView = Math.min(end_ns, view[1]) - Math.max(start_ns, view[0]);
    rows += (count * (inView + 1)) / (end_ns - start_ns + 1);
  }
  return exact.flatMap(({ process, entries }) => {
    const binned = store.overlapping(`binned_${table}`, process, view);
    const isBinned = binned.length && (rows > BUDGET || view[1] >= store.detailEnd(process));
    return (isBinned ? binned : entries)
      .map((entry) => store.rowsNow(isBinned ? `binned_${table}` : table, entry))
      .filter((block) => block !== undefined);
  });
}

/** The samples of one counter, if they are at hand. @param {Store} store @param {Counter} counter */
export function samplesOf(store, { process, id }) {
  const entry = store.entries.counters[process].find((each) => each.low === id);
  return entry && store.rowsNow("counters", entry);
}

/** Where the rows that begin by a time end; rows are in order of their starts.
 * @param {Columns} block @param {number} time */
export function stopAt(block, time) {
  return bisect(block.start.length, (i) => block.start[i] > time);
}
