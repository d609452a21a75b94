// The whole run's tables and charts.

import { kernelDurations } from "../data/queries.js";
import { byId, hint, make } from "../dom.js";
import { css, mixed, packed } from "../draw/palette.js";
import { rankKey } from "../draw/rows.js";
import { chart, replaceCharts } from "./charts.js";
import {
  communicationMatrix,
  copyBandwidth,
  durationsByRank,
  timeByName,
  timeByRank,
} from "./figures.js";
import { sortableTable } from "./table.js";

/** @import { TimelineView } from "../timeline.js" */

const MAX_OFFERED_KERNELS = 100;

/** What leads from a row of a table to its events or its lane.
 * @param {TimelineView} timeline @param {SummaryRow} row */
export function actionOf(timeline, row) {
  const { trace, settings } = timeline;
  // Time on the critical path without an event has a name, but nothing to find.
  const isNamed = row.kind === undefined || trace.manifest.names.includes(row.name);
  const search =
    isNamed && typeof row.name === "string" && !("gpu" in row) ? `"${row.name}"` : row.direction;
  if (search) {
    return () => {
      settings.set({ search });
      timeline.findNext(1, { keepsTab: true });
    };
  }
  const gpu = typeof row.gpu === "number" ? row.gpu : trace.manifest.gpus.indexOf(row.gpu);
  if (gpu >= 0) {
    return () => {
      settings.set({ group: "gpu" });
      timeline.showRow(`gpu${gpu}`);
    };
  }
  const process = trace.processOfRank.get(row.rank);
  return process === undefined ? null : () => timeline.showRow(rankKey(process));
}

/** @param {TimelineView} timeline @param {Appendix} appendix */
export function bindSummary(timeline, appendix) {
  const { settings } = timeline;
  const views = appendix.views.filter((view) => view.rows.length);
  const buttons = views.map(({ id, title }) =>
    make(
      "button",
      { type: "button", value: id, onclick: () => settings.set({ table: id }) },
      title,
    ),
  );
  byId("views").append(...buttons);
  settings.watch(["table"], () => {
    const shown = views.find((view) => view.id === settings.state.table) ?? views[0];
    for (const button of buttons) button.ariaPressed = String(button.value === shown.id);
    if (shown)
      byId("table").replaceChildren(
        sortableTable(shown.columns, shown.rows, (row) => actionOf(timeline, row)),
      );
  });
  settings.watch(["theme"], () => {
    replaceCharts(byId("summary-charts"), mainCharts(appendix));
    replaceCharts(byId("charts"), furtherCharts(timeline, appendix));
  });
}

/** @param {Appendix} appendix @param {string} id */
function rowsOf(appendix, id) {
  return appendix.views.find((view) => view.id === id)?.rows ?? [];
}

/** @param {string} title @param {Figure | null} figure */
function titled(title, figure) {
  return figure ? [make("h3", {}, title), chart(() => figure)] : [];
}

/** @param {Appendix} appendix */
function mainCharts(appendix) {
  const [byName] = [
    titled("Time by kernel", timeByName(rowsOf(appendix, "kernel"), appendix.kernel_by_rank)),
    titled("Time by MPI call", timeByName(rowsOf(appendix, "mpi"), [])),
    titled("Time by range", timeByName(rowsOf(appendix, "range"), [])),
  ].filter((content) => content.length);
  return [...(byName ?? []), ...titled("Time by rank", timeByRank(rowsOf(appendix, "rank")))];
}

/** @param {TimelineView} timeline @param {Appendix} appendix */
function furtherCharts(timeline, appendix) {
  const { surface, theme } = timeline.palette;
  const scale = [css(mixed(surface, packed(theme.accent), 0.15)), theme.accent];
  const content = [
    ...titled(
      "Bytes sent between ranks",
      communicationMatrix(appendix.traffic, timeline.trace.processes, scale),
    ),
    ...kernelChooser(timeline, rowsOf(appendix, "kernel").slice(0, MAX_OFFERED_KERNELS)),
    ...titled("Copy bandwidth against size", copyBandwidth(appendix.copy_sizes)),
  ];
  return content.length ? content : [hint("This run has no messages, kernels or copies to chart.")];
}

/** @param {TimelineView} timeline @param {SummaryRow[]} kernels */
function kernelChooser({ trace, store }, kernels) {
  if (!kernels.length) return [];
  const chooser = make(
    "select",
    { ariaLabel: "Kernel" },
    ...kernels.map((row) => make("option", {}, row.short_name ?? row.name)),
  );
  const holder = make("div");
  const note = make("small");
  const show = () => {
    const name = trace.manifest.names.indexOf(kernels[chooser.selectedIndex].name);
    const figure = async () => {
      const { byProcess, isSample } = await kernelDurations(store, name);
      note.textContent = `Minimum, quartiles and maximum${isSample ? ", from a part of the events" : ""}.`;
      return durationsByRank(
        byProcess.map(({ process, sorted }) => ({ rank: trace.processes[process].rank, sorted })),
      );
    };
    replaceCharts(holder, [chart(figure)]);
  };
  chooser.oninput = show;
  show();
  return [make("h3", {}, "A kernel's durations by rank"), chooser, holder, note];
}
