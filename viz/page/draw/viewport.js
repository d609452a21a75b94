// The arithmetic of the time axis.

const MIN_VIEW_NS = 10;

/** The view, moved and if need be resized to lie within the bounds.
 * @param {Span} view @param {Span} bounds @returns {Span} */
export function confined([from, to], [first, last]) {
  const length = Math.min(Math.max(to - from, MIN_VIEW_NS), last - first);
  const start = Math.min(Math.max(from, first), last - length);
  return [start, start + length];
}

/** Scales the view's length by `factor`; the time at `anchor` (0 to 1) stays where it is.
 * @param {Span} view @param {number} factor @param {number} anchor @returns {Span} */
export function zoomed([from, to], factor, anchor) {
  const length = Math.max((to - from) * factor, MIN_VIEW_NS);
  const start = from + (to - from - length) * anchor;
  return [start, start + length];
}

/** @param {Span} view @param {number} share of the view's length @returns {Span} */
export function panned([from, to], share) {
  return [from + (to - from) * share, to + (to - from) * share];
}

/** A view in which the span fills the given share, in the middle.
 * @param {Span} span @param {number} share @returns {Span} */
export function around([from, to], share) {
  const half = Math.max((to - from) / share, MIN_VIEW_NS) / 2;
  return [(from + to) / 2 - half, (from + to) / 2 + half];
}

/** Round times within the view, at least `spacing` apart.
 * @param {Span} view @param {number} spacing */
export function ticks([from, to], spacing) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(spacing, 1)));
  const step = decade * ([1, 2, 5].find((factor) => decade * factor >= spacing) ?? 10);
  const times = [];
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) times.push(tick * step);
  return { step, times };
}
