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

/**
 * @param {BlockEntry} entry
 * @param {Columns} columns
 * @param {(track: number, kind: number) => number[]} lanesOf the lanes that show such an event
 * @returns {EventBlock}
 */
export function decodeEvents(entry, columns, lanesOf) {
  const { start_code: codes, duration_ns: durations, row_gap: gaps, ...fields } = columns;
  const start = new Float64Array(entry.count);
  const end = new Float64Array(entry.count);
  const row = new Float64Array(entry.count);
  start[0] = entry.start_ns;
  end[0] = entry.start_ns + durations[0];
  row[0] = entry.low;
  for (let i = 1; i < entry.count; i++) {
    const code = codes[i];
    if (code === 0) {
      start[i] = start[i - 1];
      end[i] = end[i - 1];
    } else {
      const step = Math.floor((code - 1) / 2);
      start[i] = (code === 2 * step + 2 ? end[i - 1] : start[i - 1]) + step;
      end[i] = start[i] + durations[i];
    }
    row[i] = row[i - 1] + gaps[i];
  }
  return { process: entry.process, start, end, row, fields, lanes: byLane(fields, end, lanesOf) };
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

/** @param {EventBlock} block @param {number} i @returns {TraceEvent} */
export function eventAt({ process, start, end, row, fields }, i) {
  const distance = fields.link_distance[i];
  return {
    process,
    row: row[i],
    start: start[i],
    end: end[i],
    link: distance === 0 ? null : row[i] - distance,
    kind: fields.kind[i],
    name: fields.name[i],
    track: fields.track[i],
    variant: fields.variant[i],
    flags: fields.flags[i],
    bytes: fields.bytes[i],
    count: fields.count[i],
    peer: fields.peer[i],
    tag: fields.tag[i],
    detail: fields.detail[i],
    depth: fields.depth[i],
    gpu_depth: fields.gpu_depth[i],
  };
}
