// The controls above the timeline, and the legend below it.

import { KIND_TITLES, ROLE_OF_KIND, Role } from "../constants.js";
import { byId, make, swatch } from "../dom.js";
import { css, hue, kindHue } from "../draw/palette.js";
import { duration } from "../format.js";

/** @import { TimelineView } from "../timeline.js" */

const MAX_LEGEND_RANKS = 16;
const ZOOM_HINT = "Zoom with W and S, or Ctrl+wheel";

/** @param {TimelineView} timeline */
export function bindToolbar(timeline) {
  const { settings, trace } = timeline;
  for (const key of /** @type {const} */ (["group", "colour", "filter", "search"])) {
    const control = /** @type {HTMLInputElement | HTMLSelectElement} */ (byId(key));
    control.oninput = () => settings.set({ [key]: control.value });
    // Hands the keys back to the timeline.
    control.onkeydown = ({ key: pressed, shiftKey }) => {
      if (pressed === "Enter" && key === "search") timeline.findNext(shiftKey ? -1 : 1);
      if (pressed === "Enter" || pressed === "Escape") timeline.canvas.focus();
    };
    settings.watch([key], () => {
      control.value = settings.state[key];
    });
  }
  byId("group").children[0].textContent = trace.manifest.device_title;
  byId("group").closest("label")?.toggleAttribute("hidden", !trace.roles.has(Role.GPU));
  for (const key of /** @type {const} */ (["waits", "path"])) {
    byId(key).onclick = () => settings.set({ [key]: settings.state[key] === "on" ? "off" : "on" });
    settings.watch([key], () => {
      byId(key).ariaPressed = String(settings.state[key] === "on");
    });
  }
  byId("next").onclick = () => timeline.findNext(1);
  byId("previous").onclick = () => timeline.findNext(-1);
  byId("fit").onclick = () => timeline.show(trace.span);
  byId("theme").onclick = () =>
    settings.set({ theme: settings.state.theme === "dark" ? "light" : "dark" });
  byId("picture").onclick = () => {
    make("a", { href: timeline.canvas.toDataURL("image/png"), download: "timeline.png" }).click();
  };
  settings.watch(["colour", "theme", "waits", "path"], () =>
    byId("legend").replaceChildren(...legend(timeline)),
  );
  timeline.addEventListener("drawn", () => {
    byId("status").textContent = status(timeline);
    byId("minimap-label").textContent = viewText(timeline);
  });
}

/** @param {TimelineView} timeline */
function viewText({ frame: { view }, trace: { span } }) {
  return `Showing ${duration(view[1] - view[0])} of ${duration(span[1] - span[0])}`;
}

/** @param {TimelineView} timeline */
function status({ searchStatus, frame, rows, trace, store, hidesArrows }) {
  if (searchStatus) return searchStatus;
  if (!trace.manifest.lanes.length) return "No events were recorded";
  if (!rows.list.length) return "No lane passes the filter";
  if ([...frame.processes].some((process) => frame.view[1] >= store.detailEnd(process)))
    return "Overview only here";
  if (store.isLoading || frame.isDraft) return "Loading events…";
  if (frame.exact.size < frame.processes.size) return "Zoom in for single events";
  return hidesArrows ? "Zoom in to see every message" : ZOOM_HINT;
}

/** @param {TimelineView} timeline */
function legend({ trace, settings, palette }) {
  /** @param {string} colour @param {string} text */
  const item = (colour, text) => make("span", {}, swatch(colour), text);
  const items = trace.overlapOfGpu.size ? [item(palette.theme.alert, "Ranks overlap")] : [];
  if (settings.state.waits === "on") items.push(item(palette.theme.alert, "Waiting"));
  if (settings.state.path === "on") items.push(item(palette.theme.text, "Critical path"));
  if (settings.state.colour === "kind") {
    const kinds = Object.keys(KIND_TITLES)
      .map(Number)
      .filter((kind) => trace.roles.has(ROLE_OF_KIND[kind]));
    return [...items, ...kinds.map((kind) => item(css(kindHue(kind)), KIND_TITLES[kind]))];
  }
  if (settings.state.colour === "name")
    return [...items, "Each name has its colour; colours repeat."];
  const ranks = [...new Set(trace.shown.map((process) => trace.processes[process].rank))];
  if (ranks.length > MAX_LEGEND_RANKS)
    return [...items, "Each rank has the colour beside its label; colours repeat."];
  const note = trace.roles.has(Role.GPU) ? [make("span", {}, "Copies are fainter")] : [];
  return [
    ...items,
    ...ranks.map((rank, at) => item(css(hue(rank)), at ? String(rank) : `Rank ${rank}`)),
    ...note,
  ];
}
