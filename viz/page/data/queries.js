// Questions that are answered by going through blocks of exact events.

import { KIND_SLOTS, Kind, ROLE_OF_KIND } from "../constants.js";

/** @import { Store } from "./store.js" */

/** The chart of durations reads at most this many events, spread evenly over the run. */
const MAX_SAMPLED_EVENTS = 2_000_000;
const PROGRESS_BLOCKS = 200;

/** Calls and time by name, counting only the part of each event that lies in the interval.
 * @param {Store} store @param {Set<number>} processes @param {Span} interval @param {AbortSignal} signal
 * @param {(share: number) => void} onProgress */
export async function summarise(store, processes, [from, to], signal, onProgress) {
  const entries = [...processes].flatMap((process) =>
    store.overlapping("events", process, [from, to]),
  );
  /** @type {Map<number, {name: number, kind: number, count: number, total_ns: number}>} */
  const totals = new Map();
  let done = 0;
  for await (const { start, end, fields } of store.scan(entries)) {
    if (signal.aborted) break;
    if (++done % PROGRESS_BLOCKS === 0) onProgress(done / entries.length);
    const { name, kind, count } = fields;
    for (let i = 0; i < start.length && start[i] < to; i++) {
      if ((end[i] <= from && start[i] < from) || !ROLE_OF_KIND[kind[i]]) continue;
      const key = name[i] * KIND_SLOTS + kind[i];
      let total = totals.get(key);
      if (!total) {
        total = { name: name[i], kind: kind[i], count: 0, total_ns: 0 };
        totals.set(key, total);
      }
      total.count += count[i];
      total.total_ns += Math.min(end[i], to) - Math.max(start[i], from);
    }
  }
  return [...totals.values()].sort((a, b) => b.total_ns - a.total_ns);
}

/** A kernel's sorted durations in each process. @param {Store} store @param {number} name */
export async function kernelDurations(store, name) {
  const all = store.index.blocks.events;
  const stride = Math.ceil(all.reduce((sum, entry) => sum + entry.count, 0) / MAX_SAMPLED_EVENTS);
  /** @type {Map<number, number[]>} */
  const durations = new Map();
  const sample = all.filter((_, position) => position % stride === 0);
  for await (const { process, start, end, fields } of store.scan(sample)) {
    const list = durations.get(process) ?? [];
    for (let i = 0; i < start.length; i++) {
      if (fields.name[i] === name && fields.kind[i] === Kind.KERNEL) list.push(end[i] - start[i]);
    }
    if (list.length) durations.set(process, list);
  }
  const byProcess = [...durations].sort(([a], [b]) => a - b);
  return {
    isSample: stride > 1 || store.index.left_out !== null,
    byProcess: byProcess.map(([process, list]) => ({
      process,
      sorted: Float64Array.from(list).sort(),
    })),
  };
}
