import assert from "node:assert/strict";
import { test } from "node:test";
import { Cache } from "../../viz/page/data/cache.js";
import { Coverage, coverCrowding } from "../../viz/page/data/coverage.js";
import { candidates, decodeEvents, decodeTable } from "../../viz/page/data/decode.js";
import { unpackColumns } from "../../viz/page/data/unpack.js";
import { confined, ticks, zoomed } from "../../viz/page/draw/viewport.js";
import { duration, exact, figure, rankList, withoutScopes } from "../../viz/page/format.js";
import { fromFragment, toFragment } from "../../viz/page/state.js";

test("zooming keeps the anchor still and stops at the run's ends", () => {
  assert.deepEqual(zoomed([0, 1000], 0.5, 0.8), [400, 900]);
  assert.deepEqual(confined([900, 1300], [0, 1000]), [600, 1000]);
  assert.deepEqual(confined([-500, 5000], [0, 1000]), [0, 1000]);
});

test("ticks are round, and never finer than a nanosecond", () => {
  assert.deepEqual(ticks([130, 700], 170).times, [200, 400, 600]);
  assert.equal(ticks([0, 10], 0.1).step, 1);
});

test("figures have three digits, exact times all, and absent ones a dash", () => {
  assert.deepEqual([999, 999_900, 12_340].map(duration), ["999 ns", "1.00 ms", "12.3 µs"]);
  assert.deepEqual([100, 100_000, 3_600_000_000_001].map(exact), [
    "100 ns",
    "100 µs",
    "3600.000000001 s",
  ]);
  assert.deepEqual([figure(null, "ns"), figure(0, "ns")], ["–", "0 ns"]);
  assert.equal(rankList([0, 1, 2, 3, 7]), "0-3, 7");
});

test("an interval covers each pixel by its part in it", () => {
  const coverage = new Coverage(4);
  coverage.add(-5, 0.25, 1, 7);
  coverage.add(0.5, 2.5, 1, 9);
  assert.deepEqual([...coverage.busy], [0.75, 1, 0.5, 0]);
  assert.equal(coverage.content[0], 9);
});

test("overlap is counted once, however many ranks take part", () => {
  const [any, overlap] = [new Coverage(7), new Coverage(7)];
  coverCrowding(
    [any, overlap],
    [
      [0, 3, 5, 6],
      [1, 4],
      [1.5, 2.5, 4, 5],
    ],
  );
  assert.deepEqual([...any.busy], [1, 1, 1, 1, 1, 1, 0]);
  assert.deepEqual([...overlap.busy], [0, 1, 1, 0, 0, 0, 0]);
});

test("columns keep values past 32 bits", () => {
  const header = new DataView(new ArrayBuffer(14));
  header.setUint32(0, 2, true);
  header.setUint8(4, 1);
  header.setFloat64(5, -1, true);
  header.setUint8(13, 5);
  const packed = Uint8Array.of(...new Uint8Array(header.buffer), 0, 3, 0, 0, 0, 0, 0, 0, 0, 1);
  assert.deepEqual([...unpackColumns(packed.buffer)[0]], [-1, 2 ** 32 + 2]);
  assert.deepEqual([...decodeTable(["row_step"], [[5, 2, -1]]).row], [5, 7, 6]);
});

test("a long event is found behind later short ones", () => {
  const columns = {
    start_code: [1, 21, 0, 12],
    duration_ns: [1000, 5, 0, 5],
    row_gap: [1, 1, 1, 4],
    track: [0, 0, 0, 0],
    kind: [1, 1, 1, 1],
  };
  const block = decodeEvents({ process: 0, count: 4, start_ns: 100, low: 7 }, columns, () => [0]);
  assert.deepEqual([...block.start], [100, 110, 110, 120]);
  assert.deepEqual([...block.end], [1100, 115, 115, 125]);
  assert.deepEqual([...block.row], [7, 8, 9, 13]);
  assert.ok(candidates(block, 0, [900, 950]).includes(0));
  assert.equal(candidates(block, 0, [1200, 1300]).length, 0);
});

test("the fragment holds what differs, and nonsense in it is ignored", () => {
  const defaults = {
    view: [0, 100],
    scroll: 0,
    group: "gpu",
    colour: "rank",
    filter: "",
    search: "",
    toggled: [],
    pinned: [],
    selected: null,
    interval: null,
    heat: "off",
    tab: "summary",
    table: "",
    theme: "light",
  };
  const state = { ...defaults, view: [5, 50], search: "a&b=#", pinned: ["gpu0", "lane3"] };
  assert.equal(toFragment(defaults, defaults), "");
  assert.deepEqual(fromFragment(toFragment(state, defaults), defaults), state);
  assert.deepEqual(fromFragment("view=x_y&tab=other&interval=9_1", defaults), defaults);
});

test("the cache drops what was used longest ago", async () => {
  const cache = new Cache(2);
  for (const id of [1, 2, 1, 3]) await cache.load(id, 1, async () => id);
  assert.deepEqual(
    [1, 2, 3].map((id) => cache.peek(id)),
    [1, undefined, 3],
  );
});

test("a name that does not fit loses its outer scopes first", () => {
  const shown = [26, 25, 13, 12, 3].map((room) =>
    withoutScopes("LAMMPS_NS::Pair::compute()", room),
  );
  assert.deepEqual(shown, [
    "LAMMPS_NS::Pair::compute()",
    "Pair::compute()",
    "compute()",
    "compute()",
    "compute()",
  ]);
  assert.equal(withoutScopes("gemm<ns::half>", 5), "gemm<ns::half>");
});
