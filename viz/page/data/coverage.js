/** For each pixel of a row: how much of its time was busy, and with what. */
export class Coverage {
  /** @param {number} width */
  constructor(width) {
    this.busy = new Float32Array(width);
    this.content = new Int32Array(width);
    /** The largest contribution to each pixel so far, whose content the pixel has. */
    this.largest = new Float32Array(width);
  }

  clear() {
    this.busy.fill(0);
    this.largest.fill(0);
    return this;
  }

  /** Adds an interval, in pixels, that was busy for a share of its length.
   * @param {number} left @param {number} right @param {number} share @param {number} content */
  add(left, right, share, content) {
    const { busy, largest } = this;
    const stop = Math.min(right, busy.length);
    for (let from = Math.max(left, 0), x = from | 0; from < stop; from = ++x) {
      const amount = (Math.min(stop, x + 1) - from) * share;
      busy[x] += amount;
      if (amount > largest[x]) {
        largest[x] = amount;
        this.content[x] = content;
      }
    }
  }
}

/** Covers whatever lies in the intervals of at least one list, of at least two, and so on.
 * @param {Coverage[]} coverages @param {number[][]} lists each of left, right, left, … in order */
export function coverCrowding(coverages, lists) {
  const count = lists.reduce((sum, edges) => sum + edges.length / 2, 0);
  const [lefts, rights] = [new Float64Array(count), new Float64Array(count)];
  let at = 0;
  for (const edges of lists) {
    for (let i = 0; i < edges.length; i += 2, at++) {
      lefts[at] = edges[i];
      rights[at] = edges[i + 1];
    }
  }
  lefts.sort();
  rights.sort();
  coverages.forEach((coverage, others) => {
    // More than `others` are open from the nth start until the end that is `others` before it.
    for (let n = others, reach = 0; n < count; n++) {
      const left = Math.max(lefts[n], reach);
      if (rights[n - others] > left) {
        reach = rights[n - others];
        coverage.add(left, reach, 1, 0);
      }
    }
  });
}
