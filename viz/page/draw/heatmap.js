// Every rank by time, in the height of a few lanes.

import { Role } from "../constants.js";
import { byId, make } from "../dom.js";
import { share } from "../format.js";
import { hideTooltip, showTooltip } from "../input/tooltip.js";
import { mixed, packed } from "./palette.js";
import { Raster } from "./raster.js";
import { rankKey } from "./rows.js";

/** @import { TimelineView } from "../timeline.js" */

/** @type {Record<string, {role: number, title: string}>} */
const METRICS = {
  gpu: { role: Role.GPU, title: "GPU busy" },
  mpi: { role: Role.MPI, title: "Time in MPI" },
};
/** Each at least a pixel high on a laptop's screen. */
const MAX_BANDS = 64;

/**
 * Divides the processes among bands. An average would hide one odd rank among hundreds, so a band
 * shows the process that is furthest from the mean of all.
 * @param {number[]} processes @param {number} bins
 * @param {(process: number, shares: Float32Array) => Float32Array} sharesOf
 */
function oddestByBand(processes, bins, sharesOf) {
  const shares = new Float32Array(bins);
  const mean = new Float32Array(bins);
  for (const process of processes) {
    sharesOf(process, shares);
    for (let bin = 0; bin < bins; bin++) mean[bin] += shares[bin] / processes.length;
  }
  const count = Math.min(processes.length, MAX_BANDS);
  const bands = Array.from({ length: count }, () => ({ process: 0, distance: -1, shares }));
  processes.forEach((process, position) => {
    sharesOf(process, shares);
    let distance = 0;
    for (let bin = 0; bin < bins; bin++) distance += (shares[bin] - mean[bin]) ** 2;
    const band = Math.floor((position * count) / processes.length);
    if (distance > bands[band].distance)
      bands[band] = { process, distance, shares: shares.slice() };
  });
  return bands;
}

/** @param {TimelineView} timeline */
export function bindHeatmap(timeline) {
  const { trace, overview, settings } = timeline;
  const canvas = byId("heatmap", HTMLCanvasElement);
  const raster = new Raster(canvas);
  const [chooser, toggle] = [byId("heat-metric", HTMLSelectElement), byId("heat-toggle")];
  const offered = Object.keys(METRICS).filter((key) => trace.roles.has(METRICS[key].role));
  chooser.append(...offered.map((value) => make("option", { value }, METRICS[value].title)));
  chooser.oninput = () => settings.set({ heat: chooser.value });
  toggle.hidden = !offered.length;
  toggle.onclick = () =>
    settings.set({ heat: settings.state.heat === "off" ? (offered[0] ?? "off") : "off" });
  byId("heat-key").textContent =
    trace.shown.length > MAX_BANDS
      ? `Each line is the oddest of ${Math.ceil(trace.shown.length / MAX_BANDS)} ranks. Click to go to it.`
      : "A line for each rank. Click to go to it.";

  /** @type {ReturnType<typeof oddestByBand>} */
  let bands = [];
  settings.watch(["heat"], () => {
    const { heat } = settings.state;
    const isOn = offered.includes(heat);
    byId("heat").hidden = !isOn;
    toggle.ariaPressed = String(isOn);
    if (isOn) chooser.value = heat;
    bands = oddestByBand(isOn ? trace.shown : [], overview.baseBins, (process, shares) =>
      overview.coarseShares(
        trace.lanesOfProcess[process].filter((lane) => lane.role === METRICS[heat].role),
        shares,
      ),
    );
    timeline.redraw();
  });

  /** @param {number} along the view, from 0 to 1 */
  const binAt = (along) => {
    const [[from, to], [first, last]] = [settings.state.view, trace.span];
    const bin = Math.floor(
      ((from + along * (to - from) - first) / (last - first)) * overview.baseBins,
    );
    return Math.min(Math.max(bin, 0), overview.baseBins - 1);
  };
  timeline.addEventListener("drawn", () => {
    if (!bands.length) return;
    const { surface, theme } = timeline.palette;
    raster.begin(surface);
    const { width, height, pixels } = raster;
    const accent = packed(theme.accent);
    const bins = Int32Array.from({ length: width }, (_, x) => binAt((x + 0.5) / width));
    bands.forEach(({ shares }, band) => {
      const [top, bottom] = [band, band + 1].map(
        (edge) => Math.round((edge * height) / bands.length) * width,
      );
      for (let x = 0; x < width; x++) pixels[top + x] = mixed(surface, accent, shares[bins[x]]);
      for (let line = top + width; line < bottom; line += width)
        pixels.copyWithin(line, top, top + width);
    });
    raster.show();
  });

  /** @param {MouseEvent} event */
  const bandAt = ({ offsetY }) =>
    bands[
      Math.min(
        Math.max(Math.floor((offsetY / canvas.clientHeight) * bands.length), 0),
        bands.length - 1,
      )
    ];
  canvas.onclick = (event) => timeline.showRow(rankKey(bandAt(event).process));
  canvas.onpointerleave = hideTooltip;
  canvas.onpointermove = (event) => {
    const { process, shares } = bandAt(event);
    const figure = `${METRICS[settings.state.heat].title}: ${share(shares[binAt(event.offsetX / canvas.clientWidth)])}`;
    showTooltip(event, [make("h2", {}, trace.processTitle(process)), make("p", {}, figure)]);
  };
}
