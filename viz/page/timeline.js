// Keeps the canvas in step with the settings, and carries out what the user asks of the timeline.

import { Role } from "./constants.js";
import { linksOf } from "./data/links.js";
import { blocksWith, findEvent, MAX_PROCESSES_BY_TIME } from "./data/search.js";
import { samplesOf, spansInView } from "./data/spans.js";
import { byId } from "./dom.js";
import { messagesInView, spacedOut } from "./draw/arrows.js";
import { AXIS_HEIGHT, Frame } from "./draw/frame.js";
import { paint } from "./draw/painter.js";
import { Palette } from "./draw/palette.js";
import { Raster } from "./draw/raster.js";
import { laneKey, Rows, rankKey } from "./draw/rows.js";
import { around, confined, panned, zoomed } from "./draw/viewport.js";

/** @import { Overview } from "./data/overview.js" */
/** @import { Settings } from "./state.js" */
/** @import { Store } from "./data/store.js" */
/** @import { Trace } from "./data/trace.js" */

/** The view counts as at rest this long after it last moved. */
const REST_MS = 90;

/** Dispatches "drawn" after each frame, and "selection" once an event and its links are known. */
export class TimelineView extends EventTarget {
  canvas = byId("lanes", HTMLCanvasElement);
  /** @type {{event: TraceEvent, links: Link[]} | null} */
  selection = null;
  /** @type {Appendix | null} Arrives after the first view. */
  appendix = null;
  /** What the toolbar says of the last search. */
  searchStatus = "";
  hidesArrows = false;
  /** @type {Overlays} */
  overlays = { waits: [], path: [], counters: new Map() };
  #raster = new Raster(this.canvas);
  #isScheduled = false;
  /** @type {number | undefined} Runs while the view counts as moving. */
  #restTimer;
  #search = new AbortController();

  /** @param {Trace} trace @param {Store} store @param {Overview} overview @param {Settings} settings */
  constructor(trace, store, overview, settings) {
    super();
    this.trace = trace;
    this.store = store;
    this.overview = overview;
    this.settings = settings;
    this.rows = new Rows(trace, settings.state);
    this.palette = this.#palette();
    this.frame = this.#layOut();
    const unchanged = settings.state;
    settings.watch(["group", "filter", "toggled", "pinned", "path"], () => {
      if (settings.state !== unchanged) this.rows = new Rows(trace, settings.state, this.rows);
      this.scrollTo(settings.state.scroll);
      this.redraw();
    });
    settings.watch(["colour", "search", "theme"], () => {
      this.palette = this.#palette();
      this.searchStatus = "";
      this.redraw();
    });
    settings.watch(["view", "scroll", "interval", "waits"], () => this.#moved());
    settings.watch(["selected"], () => this.#resolveSelection());
    store.onArrival = () => this.redraw();
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  /** The height in which rows scroll. */
  get windowHeight() {
    return this.canvas.clientHeight - AXIS_HEIGHT - this.rows.pinnedHeight;
  }

  /** The processes that the lane filter lets through. */
  get processes() {
    if (!this.settings.state.filter.trim()) return new Set(this.trace.shown);
    return new Set(this.rows.list.flatMap((row) => row.lanes.map((lane) => lane.process)));
  }

  redraw() {
    this.canvas.ariaBusy = "true";
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    requestAnimationFrame(() => {
      this.#isScheduled = false;
      this.draw();
    });
  }

  draw() {
    const began = performance.now();
    const { trace, store, rows, overview, palette, selection } = this;
    const { scroll, interval } = this.settings.state;
    const frame = this.#layOut();
    store.beginFrame();
    frame.gather(store, overview, this.#restTimer !== undefined);
    const inView = trace.manifest.run.messages ? messagesInView(store, frame) : [];
    const messages = spacedOut(inView ?? [], frame);
    this.hidesArrows = messages.length !== inView?.length;
    this.frame = frame;
    this.overlays = this.#gatherOverlays();
    paint(this.#raster, {
      ...this.overlays,
      trace,
      rows,
      frame,
      overview,
      palette,
      scroll,
      selection,
      interval,
      messages,
    });
    this.canvas.ariaBusy = String(store.isLoading || frame.isDraft || this.#isScheduled);
    this.dispatchEvent(new Event("drawn"));
    // Only the latest is kept; a PerformanceObserver still sees every one.
    performance.clearMeasures("redraw");
    performance.measure("redraw", { start: began });
  }

  /** @param {Span} view */
  show(view) {
    this.settings.set({ view: confined(view, this.trace.span) });
  }

  /** @param {number} factor @param {number} anchor */
  zoom(factor, anchor) {
    this.show(zoomed(this.settings.state.view, factor, anchor));
  }

  /** @param {number} share of the view's length */
  pan(share) {
    this.show(panned(this.settings.state.view, share));
  }

  /** @param {number} scroll */
  scrollTo(scroll) {
    this.settings.set({
      scroll: Math.max(Math.min(scroll, this.rows.height - this.windowHeight), 0),
    });
  }

  /** @param {"toggled" | "pinned"} list @param {string} key */
  toggle(list, key) {
    const keys = this.settings.state[list];
    this.settings.set({
      [list]: keys.includes(key) ? keys.filter((other) => other !== key) : [...keys, key],
    });
  }

  /** @param {TraceEvent | null} event */
  select(event) {
    const selected = event && { process: event.process, row: event.row };
    const tab = event ? "selection" : this.settings.state.tab;
    this.settings.set({ selected, interval: null, tab });
  }

  /** Selects an event and brings it into view, zooming in if it is too short to see.
   * @param {TraceEvent} event */
  reveal(event) {
    const [from, to] = this.settings.state.view;
    const length = event.end - event.start;
    const middle = (event.start + event.end) / 2;
    if (length < 4 * this.frame.pixelNs) this.show(around([event.start, event.end], 0.1));
    else if (event.end < from || event.start > to) this.pan((middle - from) / (to - from) - 0.5);
    this.#revealLane(event);
    this.select(event);
  }

  /** Zooms to the selected event or interval. */
  frameSelection() {
    const event = this.selection?.event;
    /** @type {Span | null} */
    const span = event ? [event.start, event.end] : this.settings.state.interval;
    if (span) this.zoomTo(span);
  }

  /** @param {Span} span */
  zoomTo(span) {
    this.show(around(span, 0.6));
  }

  followLink() {
    const selected = this.selection?.event;
    const link = this.selection?.links.find(
      ({ event }) => event.process !== selected?.process || event.row !== selected.row,
    );
    if (link) this.reveal(link.event);
  }

  /** Goes to the next or previous event that the search matches, round the end if need be.
   * @param {1 | -1} direction */
  async findNext(direction, { keepsTab = false } = {}) {
    const { search, view } = this.settings.state;
    const names = this.trace.namesMatching(search);
    if (!names) return;
    this.#search.abort();
    this.#search = new AbortController();
    const { signal } = this.#search;
    this.searchStatus = "Searching…";
    this.redraw();
    const { processes, store } = this;
    const byRank = processes.size > MAX_PROCESSES_BY_TIME;
    const blocks = store.index.blocks.events.filter((entry) => processes.has(entry.process));
    const entries = blocksWith(blocks, this.trace.manifest.sightings, names);
    const outside = -direction * Infinity;
    const onScreen = [...this.frame.processes].at(direction > 0 ? 0 : -1);
    const process = (byRank ? onScreen : undefined) ?? outside;
    const places = [
      this.selection?.event ?? { start: view[direction > 0 ? 0 : 1], process, row: outside },
      { start: outside, process: outside, row: outside },
    ];
    let found = null;
    for (const place of places) {
      found ??= await findEvent(store, { entries, names, direction, byRank }, place, signal);
    }
    if (signal.aborted) return;
    this.searchStatus = found ? "" : "No match";
    this.redraw();
    const { tab } = this.settings.state;
    if (found) this.reveal(found);
    if (keepsTab) this.settings.set({ tab });
  }

  /** Scrolls a row to the top, if it is listed. @param {string} key */
  showRow(key) {
    const row = this.rows.list.find((each) => each.key === key);
    if (row) this.scrollTo(row.top);
  }

  /** Unfolds and scrolls until one of the event's lanes is on the screen. @param {TraceEvent} event */
  #revealLane(event) {
    const lanes = this.trace.lanesOf(event.track, event.kind);
    const listed = () => lanes.flatMap((lane) => this.rows.ofLane.get(lane.id) ?? []);
    for (const key of ["ranks", rankKey(event.process)]) {
      const isFolded = this.rows.list.some((row) => row.key === key && row.open === false);
      if (!listed().length && isFolded) this.toggle("toggled", key);
    }
    if (lanes[0].role === Role.RANGE && event.depth >= (listed()[0]?.depths ?? Infinity)) {
      this.toggle("toggled", laneKey(lanes[0]));
    }
    const { scroll } = this.settings.state;
    const rows = listed().sort((a, b) => a.top - b.top);
    const isVisible = rows.some(
      (row) => row.top >= scroll && row.top + row.height <= scroll + this.windowHeight,
    );
    if (rows.length && !isVisible) this.scrollTo(rows[0].top - this.windowHeight / 3);
  }

  /** Scrolls to where a thread or stream is shown. @param {number} track */
  revealTrack(track) {
    const { process, gpu } = this.trace.manifest.tracks[track];
    const onGpu = gpu !== null && this.settings.state.group === "gpu";
    const wanted = onGpu ? `gpu${gpu}` : rankKey(process);
    const row = this.rows.list.find(({ key }) => key === wanted);
    if (row) this.scrollTo(row.top - this.windowHeight / 3);
  }

  #gatherOverlays() {
    const { frame, store } = this;
    const { waits, path } = this.settings.state;
    const counters = frame.rows.flatMap(({ row }) => row.counter ?? []);
    return {
      waits: waits === "on" ? spansInView(store, "waits", frame.processes, frame.view) : [],
      path: path === "on" ? spansInView(store, "path", [0], frame.view) : [],
      counters: new Map(counters.map((counter) => [counter.id, samplesOf(store, counter)])),
    };
  }

  #palette() {
    const { colour, search } = this.settings.state;
    return new Palette(this.trace, colour, this.trace.namesMatching(search));
  }

  #layOut() {
    const { view, scroll } = this.settings.state;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    return new Frame(view, this.rows.placed(scroll, AXIS_HEIGHT, height), width, height);
  }

  #moved() {
    clearTimeout(this.#restTimer);
    this.#restTimer = setTimeout(() => {
      this.#restTimer = undefined;
      if (this.frame.isDraft) this.redraw();
    }, REST_MS);
    this.redraw();
  }

  async #resolveSelection() {
    const { selected } = this.settings.state;
    const event = selected && (await this.store.event(selected));
    const links = event ? await linksOf(this.trace, this.store, event) : [];
    if (selected !== this.settings.state.selected) return;
    this.selection = event ? { event, links } : null;
    this.dispatchEvent(new Event("selection"));
    this.redraw();
  }
}
