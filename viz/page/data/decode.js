// The inverse of viz/detail/exact.py.

import { bisect } from "./bisect.js";

const STEP = "_step";

/** Names the columns, and sums up those that were stored as steps.
 * @param {string[]} names @param {Numbers[]} columns @returns {Columns} */
export function decodeTable(names, columns) {
  return Object.fromEntries(
    names.map((name, position) => {
      if (!name.endsWith(STEP)) return [name, columns[position]];
      const sums = Float64Array.from(columns[position]);
      for (let i = 1; i < sums.length; i++) sums[i] += sums[i - 1];
      return [name.slice(0, -STEP.length), sums];
    }),
  );
}

/** Fills `start` and `end`. @param {BlockEntry} entry @param {Numbers} codes @param {Numbers} durations
 * @param {Float64Array} start @param {Float64Array} end */
export function decodeTimes({ count, start_ns }, codes, durations, start, end) {
  let [from, to] = [start_ns, start_ns + durations[0]];
  for (let i = 0; i < count; i++) {
    const code = codes[i];
    if (i > 0 && code !== 0) {
      const step = Math.floor((code - 1) * 0.5);
      from = (code === 2 * step + 2 ? to : from) + step;
      to = from + durations[i];
    }
    start[i] = from;
    end[i] = to;
  }
}

/**
 * @param {BlockEntry} entry
 * @param {Columns} columns
 * @param {(track: number, kind: number) => number[]} lanesOf the lanes that show such an event
 * @returns {EventBlock}
 */
export function decodeEvents(entry, columns, lanesOf) {
  const { start_code: codes, duration_ns: durations, row_gap: gaps, ...fields } = columns;
  const [start, end, row] = [0, 1, 2].map(() => new Float64Array(entry.count));
  decodeTimes(entry, codes, durations, start, end);
  row[0] = entry.low;
  for (let i = 1; i < entry.count; i++) row[i] = row[i - 1] + gaps[i];
  /** @type {EventBlock["lanes"] | undefined} */
  let lanes;
  return {
    process: entry.process,
    start,
    end,
    row,
    fields,
    // Only drawing needs them; sums and searches go through far more blocks.
    get lanes() {
      lanes ??= byLane(fields, end, lanesOf);
      return lanes;
    },
  };
}

/** @param {Columns} fields @param {Float64Array} end
 * @param {(track: number, kind: number) => number[]} lanesOf */
function byLane({ track, kind }, end, lanesOf) {
  /** @type {Map<number, number[]>} */
  const positions = new Map();
  /** @type {Map<number, number[][]>} */
  const listsOf = new Map();
  for (let i = 0; i < end.length; i++) {
    const key = track[i] * 256 + kind[i];
    let lists = listsOf.get(key);
    if (!lists) {
      lists = lanesOf(track[i], kind[i]).map((lane) => {
        const list = positions.get(lane) ?? [];
        positions.set(lane, list);
        return list;
      });
      listsOf.set(key, lists);
    }
    for (const list of lists) list.push(i);
  }
  /** @type {Map<number, LaneEvents>} */
  const lanes = new Map();
  for (const [lane, list] of positions) {
    const reach = new Float64Array(list.length);
    for (let i = 0, latest = -Infinity; i < list.length; i++) {
      latest = Math.max(latest, end[list[i]]);
      reach[i] = latest;
    }
    lanes.set(lane, { at: new Int32Array(list), reach });
  }
  return lanes;
}

const NONE = new Int32Array(0);

/** Positions of a lane's events that may overlap a span; a few of them may end before it.
 * @param {EventBlock} block @param {number} lane @param {Span} span */
export function candidates(block, lane, [from, to]) {
  const events = block.lanes.get(lane);
  if (!events) return NONE;
  const { at, reach } = events;
  const first = bisect(at.length, (i) => reach[i] >= from);
  return at.subarray(
    first,
    bisect(at.length, (i) => block.start[at[i]] > to),
  );
}
