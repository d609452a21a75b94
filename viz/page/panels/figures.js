// The charts, as data for plotly. Each returns null where the run has nothing to show.

import { Kind } from "../constants.js";
import { css, hue, kindHue } from "../draw/palette.js";
import { bytes, counted, duration, timeUnit } from "../format.js";

const TOP_NAMES = 8;
/** With more ranks, charts use lines and totals in place of a bar for each. */
const MAX_BARS = 32;
const LABEL_CHARACTERS = 30;
const OWN_TEXT = { hoverinfo: "text" };

/** Plotly reads labels as a subset of HTML, links included. @param {string} text */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** @param {string} text @param {number} characters */
function label(text, characters) {
  return plain(
    text.length > characters
      ? `${text.slice(0, characters / 2)}…${text.slice(1 - characters / 2)}`
      : text,
  );
}

/** @param {number[]} values @param {number} limit */
function largest(values, limit = 0) {
  return values.reduce((most, value) => Math.max(most, value), limit);
}

/** @param {string} text */
function axisTitle(text) {
  return { text, font: { size: 11 }, standoff: 8 };
}

/** @param {number} ranks how many there are */
function rankAxis(ranks) {
  return {
    title: axisTitle("Rank"),
    showgrid: false,
    ...(ranks <= MAX_BARS && { type: "category" }),
  };
}

/** The longest rows of a view, divided by rank where that is known.
 * @param {SummaryRow[]} all @param {Appendix["kernel_by_rank"]} byRank @returns {Figure | null} */
export function timeByName(all, byRank) {
  const rows = all.toSorted((a, b) => b.total_ns - a.total_ns).slice(0, TOP_NAMES);
  if (!rows.length) return null;
  const [size, unit] = timeUnit(rows[0].total_ns);
  const names = rows.map((row) => row.short_name ?? row.name);
  const y = rows.map((_, position) => position);
  const ranks = [...new Set(byRank.map(({ rank }) => rank))].sort((a, b) => a - b);
  /** @param {string} who @param {number} colour @param {number[]} totals */
  const series = (who, colour, totals) => ({
    ...OWN_TEXT,
    type: "bar",
    orientation: "h",
    y,
    name: who,
    x: totals.map((ns) => ns / size),
    hovertext: totals.map((ns, at) => `${label(names[at], 48)}<br>${who}: ${duration(ns)}`),
    marker: { color: css(colour) },
  });
  /** @param {number} rank */
  const totalsOf = (rank) =>
    rows.map(
      ({ name }) => byRank.find((each) => each.rank === rank && each.name === name)?.total_ns ?? 0,
    );
  const data =
    ranks.length && ranks.length <= MAX_BARS
      ? ranks.map((rank) => series(`Rank ${rank}`, hue(rank), totalsOf(rank)))
      : [
          series(
            "All ranks",
            hue(0),
            rows.map((row) => row.total_ns),
          ),
        ];
  const yaxis = {
    tickvals: y,
    ticktext: names.map((name) => `${label(name, LABEL_CHARACTERS)} `),
    autorange: "reversed",
    showgrid: false,
    zeroline: false,
  };
  return {
    data,
    layout: { barmode: "stack", xaxis: { ticksuffix: ` ${unit}`, nticks: 5, tickangle: 0 }, yaxis },
    height: Math.max(34 + 18 * rows.length, 100),
  };
}

/** @param {SummaryRow[]} rows of the rank view @returns {Figure | null} */
export function timeByRank(rows) {
  /** @type {[string, string, number][]} */
  const parts = [
    ["kernel_ns", "Kernels", Kind.KERNEL],
    ["copy_ns", "Copies", Kind.COPY],
    ["memset_ns", "Memsets", Kind.MEMSET],
    ["api_ns", "Device calls", Kind.API],
    ["mpi_ns", "MPI", Kind.MPI],
  ];
  const longest = largest(parts.flatMap(([key]) => rows.map((row) => row[key] ?? 0)));
  // A series under a pixel high would only take room from the others.
  const present = parts.filter(([key]) => rows.some((row) => row[key] > longest / 200));
  if (!present.length) return null;
  const [size, unit] = timeUnit(longest);
  const data = present.map(([key, name, kind]) => ({
    ...OWN_TEXT,
    name,
    ...(rows.length > MAX_BARS
      ? { type: "scatter", mode: "lines", line: { width: 1.5 } }
      : { type: "bar" }),
    x: rows.map((row) => row.rank),
    y: rows.map((row) => (row[key] === null ? null : row[key] / size)),
    hovertext: rows.map((row) => `Rank ${row.rank}<br>${name}: ${duration(row[key] ?? 0)}`),
    marker: { color: css(kindHue(kind)) },
  }));
  // Side by side: host and device time run at once, so their sum would mean nothing.
  const layout = {
    barmode: "group",
    showlegend: true,
    xaxis: rankAxis(rows.length),
    yaxis: { ticksuffix: ` ${unit}`, rangemode: "tozero" },
  };
  return { data, layout, height: 190 };
}

/** @param {Appendix["traffic"]} traffic @param {Process[]} processes @param {string[]} scale
 * @returns {Figure | null} */
export function communicationMatrix(traffic, processes, [low, high]) {
  if (!traffic) return null;
  const { counts, bytes: sizes, processes_per_cell: step } = traffic;
  const ranks = counts.map((_, cell) => processes[cell * step].rank);
  /** @param {number} cell */
  const who = (cell) =>
    step === 1
      ? `rank ${ranks[cell]}`
      : `ranks ${ranks[cell]}-${processes[Math.min((cell + 1) * step, processes.length) - 1].rank}`;
  const matrix = {
    ...OWN_TEXT,
    type: "heatmap",
    x: ranks,
    y: ranks,
    zmin: 0,
    zmax: largest(sizes.flat(), 1),
    hoverongaps: false,
    z: sizes.map((row, from) => row.map((size, to) => (counts[from][to] ? size : null))),
    text: counts.map((row, from) =>
      row.map(
        (n, to) =>
          `From ${who(from)} to ${who(to)}<br>${counted(n, "message")}, ${bytes(sizes[from][to])}`,
      ),
    ),
    colorscale: [
      [0, low],
      [1, high],
    ],
    colorbar: { thickness: 10, outlinewidth: 0, ticksuffix: "B", exponentformat: "SI" },
  };
  const axis = rankAxis(ranks.length);
  const layout = {
    xaxis: { ...axis, ticks: "", title: axisTitle("Receiver") },
    yaxis: { ...axis, ticks: "", title: axisTitle("Sender"), autorange: "reversed" },
  };
  return { data: [matrix], layout, height: 300 };
}

/** @param {{rank: number, sorted: Float64Array}[]} ranks @returns {Figure | null} */
export function durationsByRank(ranks) {
  if (!ranks.length) return null;
  const [size, unit] = timeUnit(largest(ranks.map(({ sorted }) => sorted[sorted.length - 1])));
  /** @param {typeof ranks} group @param {number} colour */
  const boxes = (group, colour) => {
    /** @param {number} share */
    const quantile = (share) =>
      group.map(({ sorted }) => sorted[Math.round(share * (sorted.length - 1))] / size);
    return {
      type: "box",
      name: "",
      x: group.map(({ rank }) => rank),
      line: { color: css(colour), width: 1.5 },
      lowerfence: quantile(0),
      q1: quantile(0.25),
      median: quantile(0.5),
      q3: quantile(0.75),
      upperfence: quantile(1),
    };
  };
  const data =
    ranks.length > MAX_BARS
      ? [boxes(ranks, hue(0))]
      : ranks.map((each) => boxes([each], hue(each.rank)));
  return {
    data,
    layout: {
      xaxis: rankAxis(ranks.length),
      yaxis: { ticksuffix: ` ${unit}`, rangemode: "tozero" },
    },
    height: 220,
  };
}

/** @param {Appendix["copy_sizes"]} points @returns {Figure | null} */
export function copyBandwidth(points) {
  if (!points.length) return null;
  const symbols = ["circle", "square", "diamond", "triangle-up", "cross"];
  const data = [...new Set(points.map(({ series }) => series))].map((name, at) => {
    const own = points.filter(({ series }) => series === name);
    return {
      ...OWN_TEXT,
      type: "scatter",
      mode: "markers",
      name,
      x: own.map((point) => point.mean_bytes),
      y: own.map((point) => point.bytes_per_s),
      hovertext: own.map(
        (p) => `${name}: ${p.count} × ${bytes(p.mean_bytes)}<br>${bytes(p.bytes_per_s)}/s`,
      ),
      marker: { color: css(hue(at)), size: 8, opacity: 0.85, symbol: symbols[at % symbols.length] },
    };
  });
  const axis = { type: "log", exponentformat: "SI", dtick: 1, minexponent: 2 };
  const layout = {
    showlegend: true,
    xaxis: { ...axis, ticksuffix: "B", title: axisTitle("Size") },
    yaxis: { ...axis, ticksuffix: "B/s" },
  };
  return { data, layout, height: 250 };
}
