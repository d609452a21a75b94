// Finds the next event with a wanted name.

import { LAST_INDEXED_NAME } from "../constants.js";
import { eventAt } from "./event.js";

/** @import { Chosen } from "../choice/chosen.js" */
/** @import { Store } from "./store.js" */
/** @typedef {{start: number, process: number, row: number}} Place */

/** Among more, a search goes rank by rank: the next match in time would need a block of each. */
export const MAX_PROCESSES_BY_TIME = 128;

/** The blocks that may hold one of the names.
 * @param {BlockEntry[]} entries @param {Manifest["name_bounds"]} bounds @param {Uint8Array} names */
export function blocksWith(entries, bounds, names) {
  let [first, last, from, to] = [Infinity, -Infinity, Infinity, -Infinity];
  names.forEach((isWanted, name) => {
    const seen = isWanted && bounds[Math.min(name, LAST_INDEXED_NAME)];
    if (!seen) return;
    [first, last] = [Math.min(first, seen[0]), Math.max(last, seen[1])];
    [from, to] = [Math.min(from, seen[2]), Math.max(to, seen[3])];
  });
  return entries.filter(
    (e) => e.process >= first && e.process <= last && e.start_ns <= to && e.last_start_ns >= from,
  );
}

/**
 * The first chosen event in the blocks that has one of the names and lies after (or before) a place.
 * @param {Store} store
 * @param {{entries: BlockEntry[], chosen: Chosen, names: Uint8Array, direction: 1 | -1, byRank: boolean}} search
 * @param {Place} place @param {AbortSignal} signal
 */
export async function findEvent(store, search, place, signal) {
  const { entries, chosen, names, direction, byRank } = search;
  /** Positive if `a` comes later in the search. @param {Place} a @param {Place} b */
  const compare = (a, b) => {
    const [time, process] = [a.start - b.start, a.process - b.process];
    return direction * ((byRank ? process || time : time || process) || a.row - b.row);
  };
  const ahead = entries
    .map((entry) => {
      const { process, start_ns, last_start_ns, low, high } = entry;
      const first = { process, start: start_ns, row: low };
      const last = { process, start: last_start_ns, row: high };
      return direction > 0 ? { entry, near: first, far: last } : { entry, near: last, far: first };
    })
    .filter(({ far }) => compare(far, place) > 0)
    .sort((a, b) => compare(a.near, b.near));
  /** @type {TraceEvent | null} */
  let best = null;
  let position = 0;
  for await (const block of store.scan(ahead.map(({ entry }) => entry))) {
    if (signal.aborted || (best && compare(ahead[position].near, best) > 0)) break;
    position++;
    const { start, row, process, fields } = block;
    for (let i = direction > 0 ? 0 : start.length - 1; i >= 0 && i < start.length; i += direction) {
      if (!names[fields.name[i]] || !chosen.has(fields.track[i], fields.kind[i])) continue;
      const here = { start: start[i], process, row: row[i] };
      if (compare(here, place) <= 0) continue;
      if (!best || compare(here, best) < 0) best = eventAt(block, i);
      break;
    }
  }
  return best;
}
