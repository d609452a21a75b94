// Reads the precomputed overview at the level that suits a view.

import { FULL, LEVEL_FACTOR, TILE_BINS } from "../constants.js";

/** @import { Coverage } from "./coverage.js" */
/** @import { Store } from "./store.js" */
/** @import { Trace } from "./trace.js" */

export class Overview {
  #store;
  #span;

  /** @param {Trace} trace @param {Store} store @param {Numbers[]} base */
  constructor(trace, store, [busy, content]) {
    this.#store = store;
    this.#span = trace.span;
    this.baseBins = trace.manifest.base_bins;
    this.baseBusy = busy;
    this.baseContent = content;
  }

  /** The length of the lane's finest bins. @param {Lane} lane */
  finestBinNs(lane) {
    return this.#binNs(this.#store.index.sheets[lane.sheet].tiles.length);
  }

  /** Adds a strip of a lane from the best level at hand, and asks for a better one if there is one.
   * @param {Coverage} coverage @param {Lane} lane @param {number} strip @param {Span} view */
  cover(coverage, lane, strip, view) {
    const sheet = this.#store.index.sheets[lane.sheet];
    const pixelNs = (view[1] - view[0]) / coverage.busy.length;
    let level = 0;
    while (level < sheet.tiles.length && this.#binNs(level) > pixelNs) level++;
    for (; level > 0; level--) {
      const [first, stop] = this.#binsIn(level, view);
      const firstTile = Math.floor(first / TILE_BINS);
      const ids = sheet.tiles[level - 1].slice(firstTile, Math.ceil(stop / TILE_BINS));
      const tiles = ids.map((id) => this.#store.tileNow(id));
      if (!tiles.every((tile) => tile !== undefined)) continue;
      tiles.forEach((tile, position) => {
        const origin = (firstTile + position) * TILE_BINS;
        const length = Math.min(TILE_BINS, this.#bins(level) - origin);
        const offset = (lane.first_strip + strip - sheet.first_strip) * length - origin;
        const bins = [Math.max(first, origin), Math.min(stop, origin + length)];
        this.#addBins(coverage, view, level, bins, tile, offset);
      });
      return;
    }
    this.coverCoarsely(coverage, lane, strip, view);
  }

  /** The same from the coarsest level, which is always at hand.
   * @param {Coverage} coverage @param {Lane} lane @param {number} strip @param {Span} view */
  coverCoarsely(coverage, lane, strip, view) {
    const offset = (lane.first_strip + strip) * this.baseBins;
    const base = [this.baseBusy, this.baseContent];
    this.#addBins(coverage, view, 0, this.#binsIn(0, view), base, offset);
  }

  /** The busy share in each coarsest bin, over several lanes that together make one whole.
   * @param {Lane[]} lanes @param {Float32Array} shares is overwritten */
  coarseShares(lanes, shares) {
    shares.fill(0);
    for (const lane of lanes) {
      const offset = lane.first_strip * this.baseBins;
      for (let bin = 0; bin < shares.length; bin++) {
        shares[bin] = Math.min(shares[bin] + this.baseBusy[offset + bin] / FULL, 1);
      }
    }
    return shares;
  }

  /** @param {Coverage} coverage @param {Span} view @param {number} level
   * @param {number[]} bins @param {Numbers[]} columns @param {number} offset */
  #addBins(coverage, [from, to], level, [first, stop], [busy, content], offset) {
    const scale = coverage.busy.length / (to - from);
    const origin = (this.#span[0] - from) * scale;
    const width = this.#binNs(level) * scale;
    for (let bin = first; bin < stop; bin++) {
      const stored = busy[offset + bin];
      const left = origin + bin * width;
      if (stored) coverage.add(left, left + width, stored / FULL, content[offset + bin]);
    }
  }

  /** @param {number} level @param {Span} view */
  #binsIn(level, [from, to]) {
    const binNs = this.#binNs(level);
    return [
      Math.max(Math.floor((from - this.#span[0]) / binNs), 0),
      Math.min(Math.ceil((to - this.#span[0]) / binNs), this.#bins(level)),
    ];
  }

  /** @param {number} level */
  #bins(level) {
    return this.baseBins * LEVEL_FACTOR ** level;
  }

  /** @param {number} level */
  #binNs(level) {
    return (this.#span[1] - this.#span[0]) / this.#bins(level);
  }
}
