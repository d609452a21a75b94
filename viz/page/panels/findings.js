// The findings above the timeline; a click on one shows its evidence.

import { byId, make } from "../dom.js";
import { share } from "../format.js";

/** @import { TimelineView } from "../timeline.js" */

const FIRST_SHOWN = 3;

/** @param {TimelineView} timeline */
export function showFindings(timeline) {
  const { findings, why_no_findings: why } = timeline.trace.manifest;
  const items = findings.map((finding, at) => {
    const button = make(
      "button",
      { type: "button", title: "Show where", onclick: () => showEvidence(timeline, finding) },
      make("b", {}, share(finding.share)),
      make(
        "span",
        {},
        ...withCode(finding.text),
        ". ",
        make("span", { className: "muted" }, ...withCode(finding.advice)),
      ),
    );
    return make("li", { hidden: at >= FIRST_SHOWN }, button);
  });
  const more = make("li", { hidden: findings.length <= FIRST_SHOWN });
  const showAll = () => {
    for (const item of items) item.hidden = false;
    more.hidden = true;
  };
  const label = `${findings.length - FIRST_SHOWN} more`;
  more.append(make("button", { type: "button", className: "muted", onclick: showAll }, label));
  const none = findings.length ? [] : [make("li", { className: "muted" }, `No findings: ${why}.`)];
  byId("findings").append(...items, more, ...none);
}

/** Names and commands stand between backticks. @param {string} text */
function withCode(text) {
  return text.split("`").map((part, at) => (at % 2 ? make("code", {}, part) : part));
}

/** @param {TimelineView} timeline @param {Finding} finding */
function showEvidence(timeline, { evidence: { start_ns, end_ns, tracks } }) {
  /** @type {Span} */
  const interval = [start_ns, end_ns];
  timeline.settings.set({ interval, selected: null, waits: "on", path: "on", filter: "" });
  timeline.zoomTo(interval);
  timeline.revealTrack(tracks[0]);
}
