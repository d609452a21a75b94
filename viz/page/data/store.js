// Blocks of events, messages, collectives and overview tiles, inflated when they are first needed.

import { HEAD_COLUMNS, ROLE_OF_KIND } from "../constants.js";
import { bisect } from "./bisect.js";
import { Cache } from "./cache.js";
import { decodeEvents, decodeTable } from "./decode.js";
import { eventAt } from "./event.js";
import { readElement, readText } from "./payload.js";
import { inflateHeads, unpackColumns, unpackFrom } from "./unpack.js";

/** @import { Trace } from "./trace.js" */

/** About 350 MB, and well above what one view may need. */
const CACHED_EVENTS = 3_000_000;
/** Heads are inflated together, so many events at a time. */
const BATCH_EVENTS = 60_000;
const BATCHES_AHEAD = 4;
const TILE_WEIGHT = 2_000;
/** Blocks inflated at once; more would only delay the next frame. */
const CONCURRENT_LOADS = 6;

export class Store {
  #cache = new Cache(CACHED_EVENTS);
  /** @type {Map<number, () => Promise<unknown>>} */
  #wanted = new Map();
  #inFlight = new Set();
  /** Damaged blocks, which frames do without. */
  #failed = new Set();
  #trace;
  /** Called when a block that a frame had to do without has arrived. */
  onArrival = () => {};

  /** @param {Trace} trace @param {Index} index */
  constructor(trace, index) {
    this.#trace = trace;
    this.index = index;
    this.nameCount = trace.manifest.names.length;
    /** @param {BlockEntry[]} entries */
    const byProcess = (entries) => {
      /** @type {BlockEntry[][]} */
      const lists = trace.processes.map(() => []);
      for (const entry of entries) lists[entry.process].push(entry);
      return lists;
    };
    this.entries = /** @type {Record<TableName, BlockEntry[][]>} */ (
      Object.fromEntries(
        Object.entries(index.blocks).map(([table, entries]) => [table, byProcess(entries)]),
      )
    );
  }

  get isLoading() {
    return this.#wanted.size + this.#inFlight.size > 0;
  }

  /** Forgets what earlier frames asked for, which may be out of view by now. */
  beginFrame() {
    this.#wanted.clear();
  }

  /** @param {TableName} table @param {number} process @param {Span} span */
  overlapping(table, process, [from, to]) {
    return this.entries[table][process].filter((e) => e.start_ns <= to && e.end_ns >= from);
  }

  /** The blocks of events. @param {Iterable<number>} processes @param {Span} span */
  blocksOf(processes, span = this.#trace.span) {
    return [...processes].flatMap((process) => this.overlapping("events", process, span));
  }

  /** The time from which the size limit left a process's events out. @param {number} process */
  detailEnd(process) {
    const leftOut = this.index.left_out;
    if (leftOut?.by === "time") return leftOut.from;
    return leftOut && process >= leftOut.from ? -Infinity : Infinity;
  }

  /** @param {BlockEntry} entry @returns {Promise<EventBlock>} */
  events(entry) {
    return this.#cache.load(entry.id, entry.count, async () =>
      decodeEvents(entry, await this.#columns("events", entry), (track, kind) =>
        ROLE_OF_KIND[kind] ? this.#trace.lanesOf(track, kind).map((lane) => lane.id) : [],
      ),
    );
  }

  /** @param {Exclude<TableName, "events">} table @param {BlockEntry} entry */
  links(table, entry) {
    return this.#cache.load(entry.id, entry.count / 2, () => this.#columns(table, entry));
  }

  /** @param {EventId} id */
  async event({ process, row }) {
    const entry = this.#holder(process, row);
    return entry && find(await this.events(entry), row);
  }

  // A frame cannot wait. These return what is at hand, and otherwise ask for it.

  /** @param {BlockEntry} entry */
  eventsNow(entry) {
    return this.#now(entry.id, () => this.events(entry));
  }

  /** @param {Exclude<TableName, "events">} table @param {BlockEntry} entry */
  rowsNow(table, entry) {
    return this.#now(entry.id, () => this.links(table, entry));
  }

  /** @param {number} process @param {number} row */
  eventNow(process, row) {
    const entry = this.#holder(process, row);
    const block = entry && this.eventsNow(entry);
    return block && find(block, row);
  }

  /** @param {number} id */
  tileNow(id) {
    const unpack = async () => unpackColumns(await readElement(String(id)));
    return this.#now(id, () => this.#cache.load(id, TILE_WEIGHT, unpack));
  }

  /** Yields many blocks in turn, inflating a few ahead. @param {BlockEntry[]} entries */
  async *scan(entries) {
    for (let first = 0; first < entries.length; first += CONCURRENT_LOADS) {
      const batch = entries.slice(first, first + CONCURRENT_LOADS);
      yield* await Promise.all(batch.map((entry) => this.events(entry)));
    }
  }

  /** Visits only the columns that a sum needs, which is far quicker than `scan`. They are valid
   * during the visit, and may be longer than the block. Yields the share done after each batch.
   * @param {BlockEntry[]} entries @param {(entry: BlockEntry, fields: Columns) => void} visit */
  async *scanHeads(entries, visit) {
    const names = this.#trace.manifest.columns.events?.slice(0, HEAD_COLUMNS) ?? [];
    const longest = entries.reduce((most, { count }) => Math.max(most, count), 0);
    const spare = names.map(() => new Int32Array(longest));
    /** @type {BlockEntry[][]} */
    const batches = [];
    let events = Infinity;
    for (const entry of entries) {
      if (events >= BATCH_EVENTS) {
        batches.push([]);
        events = 0;
      }
      batches[batches.length - 1].push(entry);
      events += entry.count;
    }
    /** @param {BlockEntry[]} batch */
    const inflate = async (batch) =>
      inflateHeads(
        await Promise.all(batch.map(({ id }) => readText(String(id)))),
        batch.map((entry) => entry.head_bytes),
      );
    const ahead = batches.slice(0, BATCHES_AHEAD).map(inflate);
    for (const [number, batch] of batches.entries()) {
      ahead.push(...batches.slice(number + BATCHES_AHEAD, number + BATCHES_AHEAD + 1).map(inflate));
      const buffer = await /** @type {Promise<ArrayBuffer>} */ (ahead.shift());
      let offset = 0;
      for (const entry of batch) {
        const { columns, end } = unpackFrom(buffer, offset, HEAD_COLUMNS, spare);
        offset = end;
        visit(entry, decodeTable(names, columns));
      }
      yield (number + 1) / batches.length;
    }
  }

  /** @template T @param {number} id @param {() => Promise<T>} load */
  #now(id, load) {
    const known = /** @type {T | undefined} */ (this.#cache.peek(id));
    if (known === undefined && !this.#inFlight.has(id) && !this.#failed.has(id)) {
      this.#wanted.set(id, load);
      this.#startLoads();
    }
    return known;
  }

  #startLoads() {
    for (const [id, load] of this.#wanted) {
      if (this.#inFlight.size >= CONCURRENT_LOADS) return;
      this.#wanted.delete(id);
      this.#inFlight.add(id);
      const loading = load().catch((error) => {
        this.#failed.add(id);
        throw error;
      });
      loading.finally(() => {
        this.#inFlight.delete(id);
        this.#startLoads();
        if (!this.isLoading) this.onArrival();
      });
    }
  }

  /** @param {TableName} table @param {BlockEntry} entry */
  async #columns(table, entry) {
    const columns = unpackColumns(await readElement(String(entry.id)));
    return decodeTable(this.#trace.manifest.columns[table], columns);
  }

  /** @param {number} process @param {number} row */
  #holder(process, row) {
    const entries = this.entries.events[process] ?? [];
    const entry = entries[bisect(entries.length, (i) => entries[i].high >= row)];
    return entry && entry.low <= row ? entry : undefined;
  }
}

/** @param {EventBlock} block @param {number} row */
function find(block, row) {
  const at = bisect(block.row.length, (i) => block.row[i] >= row);
  return block.row[at] === row ? eventAt(block, at) : undefined;
}
