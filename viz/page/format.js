// Numbers as text.

const NO_FIGURE = "–";
/** @type {[number, string][]} */
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
/** @type {[number, string][]} */
const SIZE_UNITS = [
  [1e12, "TB"],
  [1e9, "GB"],
  [1e6, "MB"],
  [1e3, "kB"],
  [1, "B"],
];

/** @param {number} value @param {[number, string][]} units */
function unitFor(value, units) {
  // Just under a unit, three digits would round up to 1000.
  return units.find(([size]) => Math.abs(value) >= size * 0.9995) ?? units[units.length - 1];
}

/** @param {number} value @param {[number, string][]} units */
function threeDigits(value, units) {
  const [size, unit] = unitFor(value, units);
  const scaled = Math.abs(value / size);
  const decimals = size === 1 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
  return `${(value / size).toFixed(decimals)} ${unit}`;
}

/** @param {number} ns */
export function duration(ns) {
  return threeDigits(ns, TIME_UNITS);
}

/** A time with every digit down to `stepNs`, in the unit that suits `largestNs`.
 * @param {number} ns */
export function instant(ns, stepNs = 1, largestNs = ns) {
  const [size, unit] = unitFor(largestNs, TIME_UNITS);
  const decimals = Math.max(Math.ceil(Math.log10(size / stepNs) - 1e-9), 0);
  return `${(ns / size).toFixed(decimals)} ${unit}`;
}

/** A time to the nanosecond, without trailing zeros. @param {number} ns */
export function exact(ns) {
  return instant(ns)
    .replace(/(\.\d*?)0+ /, "$1 ")
    .replace(". ", " ");
}

/** The largest unit of time that is at most `ns`. @param {number} ns */
export function timeUnit(ns) {
  return unitFor(ns, TIME_UNITS);
}

/** @param {number} size */
export function bytes(size) {
  return threeDigits(size, SIZE_UNITS);
}

/** @param {number} value */
export function count(value) {
  return Math.round(value).toLocaleString("en-US");
}

/** @param {number} value @param {string} noun */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function share(value) {
  return `${(value * 100).toFixed(1)}%`;
}

/** Ascending ranks as runs: "0-3, 7". @param {number[]} ranks */
export function rankList(ranks) {
  const runs = [];
  for (let first = 0, last = 0; first < ranks.length; first = ++last) {
    while (ranks[last + 1] === ranks[last] + 1) last++;
    runs.push(first === last ? `${ranks[first]}` : `${ranks[first]}-${ranks[last]}`);
  }
  return runs.join(", ");
}

/** As "solver.py:40", or just "liblammps.so.0". @param {Site} site */
export function fileAndLine({ file, line }) {
  return (file?.split("/").at(-1) ?? "") + (line === null ? "" : `:${line}`);
}

/** A cell of a summary. @param {SummaryRow[string]} value @param {Unit} unit @returns {string} */
export function figure(value, unit) {
  if (value === null || value === undefined) return NO_FIGURE;
  switch (unit) {
    case "count":
      return count(value);
    case "ns":
      return duration(value);
    case "bytes":
      return bytes(value);
    case "bytes_per_s":
      return `${bytes(value)}/s`;
    case "rate":
      return bytes(value).replace(/ ?B$/, "");
    case "share":
      return share(value);
    case "ratio":
      return value.toFixed(2);
    case "ppm":
      return `${value.toFixed(2)} ppm`;
    case "flag":
      return value ? "yes" : "no";
    case "ranks":
      return Array.isArray(value) ? rankList(value) : String(value);
    default:
      return String(value);
  }
}

/** Drops a C++ name's outer scopes until it fits, since those tell least.
 * @param {string} name @param {number} characters */
export function withoutScopes(name, characters) {
  const scopes = /^(?:\w+::)*/.exec(name)?.[0] ?? "";
  const cut = name.length > characters ? scopes.indexOf("::", name.length - characters - 2) : null;
  if (cut === null) return name;
  return name.slice(cut < 0 ? scopes.length : cut + 2);
}
