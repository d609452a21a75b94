// Says what part of the run a sum or a chart covers.

import { exact } from "../format.js";

/** @import { Trace } from "../data/trace.js" */
/** @import { TimelineView } from "../timeline.js" */

/** The part of an interval that the page holds. @param {Trace} trace @param {Span} interval @returns {Span} */
export function clipped({ span }, [from, to]) {
  return [Math.max(Math.round(from), span[0]), Math.min(Math.round(to), span[1])];
}

/** @param {Trace} trace @param {Span} span */
export function timeText(trace, [from, to] = trace.span) {
  const isWhole = to - from >= trace.manifest.run.duration_ns;
  return isWhole ? "in the whole run" : `from ${exact(from)} to ${exact(to)}`;
}

/** Ends a sentence about a figure that is made from single events.
 * @param {TimelineView} timeline @param {Span} span */
export function scopeText({ chosen, store }, [, to]) {
  const isPartial = [...chosen.processes].some((process) => to > store.detailEnd(process));
  return `${chosen.text}.${isPartial ? " Events that the size limit left out are not counted." : ""}`;
}
