// Draws the timeline as soon as the overview is parsed; everything else follows.

import { Role } from "./constants.js";
import { byId, make } from "./dom.js";
import { showFindings } from "./findings.js";
import { GUTTER } from "./frame.js";
import { bindHeatmap } from "./heatmap.js";
import { bindKeys } from "./keys.js";
import { bindMinimap } from "./minimap.js";
import { Overview } from "./overview.js";
import { readDocument, readElement } from "./payload.js";
import { Pointer } from "./pointer.js";
import { MANY_PROCESSES } from "./rows.js";
import { showHeader, showRunPanel } from "./run-panel.js";
import { bindSelection } from "./selection-panel.js";
import { bindSide } from "./side.js";
import { fromFragment, Settings, toFragment } from "./state.js";
import { Store } from "./store.js";
import { bindSummary } from "./summary-panel.js";
import { Timeline } from "./timeline.js";
import { bindToolbar } from "./toolbar.js";
import { Trace } from "./trace.js";
import { unpackColumns } from "./unpack.js";
import { confined } from "./viewport.js";

/** Browsers limit how often a page may rewrite its URL. */
const FRAGMENT_DELAY_MS = 150;

/** @param {Trace} trace @returns {State} */
function defaultState(trace) {
  const heat = trace.roles.has(Role.MPI) ? "mpi" : "gpu";
  return {
    view: trace.span,
    scroll: 0,
    group: "gpu",
    colour: "rank",
    filter: "",
    search: "",
    toggled: [],
    pinned: [],
    selected: null,
    interval: null,
    waits: "off",
    path: "off",
    tab: "summary",
    table: "",
    heat: trace.shown.length > MANY_PROCESSES ? heat : "off",
    theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light",
  };
}

/** Settings that follow the URL's fragment, and that the fragment follows. @param {Trace} trace */
function linkedSettings(trace) {
  const defaults = defaultState(trace);
  const read = () => {
    const state = fromFragment(location.hash.slice(1), defaults);
    return { ...state, view: confined(state.view, trace.span) };
  };
  const settings = new Settings(read());
  addEventListener("hashchange", () => settings.set(read()));
  // A page inside a notebook has no URL of its own.
  if (location.protocol === "about:") return settings;
  let timer = 0;
  settings.watch(/** @type {(keyof State)[]} */ (Object.keys(defaults)), () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      const fragment = toFragment(settings.state, defaults);
      history.replaceState(null, "", location.href.split("#")[0] + (fragment && `#${fragment}`));
    }, FRAGMENT_DELAY_MS);
  });
  return settings;
}

async function open() {
  const [manifest, layout, base, index] = await Promise.all([
    readDocument("manifest"),
    readDocument("layout"),
    readElement("overview"),
    readDocument("index"),
  ]);
  const trace = new Trace({ ...manifest, ...layout });
  const store = new Store(trace, index, readElement);
  const settings = linkedSettings(trace);
  const root = document.documentElement;
  root.style.setProperty("--gutter", `${GUTTER}px`);
  settings.watch(["theme"], () => {
    root.dataset.theme = settings.state.theme;
  });
  showHeader(trace, index.left_out);
  bindSide(settings);

  const timeline = new Timeline(
    trace,
    store,
    new Overview(trace, store, unpackColumns(base)),
    settings,
  );
  showFindings(timeline);
  bindToolbar(timeline);
  bindMinimap(timeline);
  bindHeatmap(timeline);
  bindKeys(timeline, new Pointer(timeline));
  timeline.draw();
  performance.mark("first-view");
  // For scripts, tests and the browser's console.
  Object.assign(globalThis, { timeline });

  const appendix = { ...(await readDocument("appendix")), ...(await readDocument("transfers")) };
  timeline.appendix = appendix;
  bindSummary(timeline, appendix);
  bindSelection(timeline);
  showRunPanel(trace, appendix);
}

addEventListener("unhandledrejection", ({ reason }) => {
  const text = `Part of this page could not be shown. ${reason?.message ?? reason}`;
  const notices = byId("notices");
  if (notices.firstChild?.textContent !== text)
    notices.prepend(make("li", { className: "warning" }, text));
});
open();
