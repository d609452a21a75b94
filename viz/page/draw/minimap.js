// The strip that shows the whole run, and where in it the view is.

import { Role } from "../constants.js";
import { byId } from "../dom.js";
import { mixed, packed } from "./palette.js";
import { Raster } from "./raster.js";
import { panned } from "./viewport.js";

/** @import { TimelineView } from "../timeline.js" */

/** @param {TimelineView} timeline */
export function bindMinimap(timeline) {
  const { trace, overview, settings } = timeline;
  const canvas = byId("minimap", HTMLCanvasElement);
  const raster = new Raster(canvas);
  const [first, last] = trace.span;
  const role = [Role.GPU, Role.MPI, Role.API].find((each) => trace.roles.has(each)) ?? Role.RANGE;
  const activity = new Float32Array(overview.baseBins);
  const shares = new Float32Array(overview.baseBins);
  for (const lane of trace.manifest.lanes.filter((each) => each.role === role)) {
    overview.coarseShares([lane], shares);
    for (let bin = 0; bin < shares.length; bin++) activity[bin] += shares[bin];
  }
  const peak = Math.max(...activity) || 1;

  timeline.addEventListener("drawn", () => {
    const { theme, surface } = timeline.palette;
    raster.begin(packed(theme.band));
    const { width, height } = raster;
    const [from, to] = settings.state.view.map((time) =>
      Math.round(((time - first) / (last - first)) * width),
    );
    const [accent, faded] = [packed(theme.accent), mixed(surface, packed(theme.muted), 0.35)];
    const inView = mixed(surface, accent, 0.5);
    raster.fill(from, 0, to, height, mixed(surface, accent, 0.08));
    for (let x = 0; x < width; x++) {
      const firstBin = Math.floor((x / width) * activity.length);
      const stop = Math.max(Math.floor(((x + 1) / width) * activity.length), firstBin + 1);
      let sum = 0;
      for (let bin = firstBin; bin < stop; bin++) sum += activity[bin];
      const rise = Math.ceil((sum / (stop - firstBin) / peak) * (height - raster.device(4)));
      raster.fill(x, height - rise, x + 1, height, x >= from && x < to ? inView : faded);
    }
    const edge = raster.device(2);
    for (const x of [Math.min(from, width - edge), Math.max(to - edge, 0)])
      raster.fill(x, 0, x + edge, height, accent);
    raster.show();
  });

  /** @param {PointerEvent} event */
  const timeAt = (event) => first + (event.offsetX / canvas.clientWidth) * (last - first);
  canvas.onpointerdown = (press) => {
    canvas.setPointerCapture(press.pointerId);
    const { view } = settings.state;
    const origin = timeAt(press);
    const length = view[1] - view[0];
    // A zoomed view is dragged by its window; anywhere else, a drag marks out a new one.
    const grabs = origin >= view[0] && origin <= view[1] && length < 0.95 * (last - first);
    let moved = false;
    canvas.onpointermove = (move) => {
      moved ||= Math.abs(move.offsetX - press.offsetX) > 2;
      const time = timeAt(move);
      if (moved)
        timeline.show(
          grabs
            ? panned(view, (time - origin) / length)
            : [Math.min(origin, time), Math.max(origin, time)],
        );
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = null;
      if (!moved) timeline.show([origin - length / 2, origin + length / 2]);
    };
  };
}
