// The side panel's tabs and width.

import { byId } from "../dom.js";

/** @import { Settings } from "../state.js" */

const MIN_WIDTH = 260;
const MIN_TIMELINE_WIDTH = 360;
const KEY_STEP = 40;

/** @param {Settings} settings */
export function bindSide(settings) {
  for (const button of byId("tabs").querySelectorAll("button")) {
    const tab = button.dataset.tab ?? "";
    button.onclick = () => settings.set({ tab });
    settings.watch(["tab"], () => {
      button.ariaSelected = String(settings.state.tab === tab);
      byId(tab).hidden = settings.state.tab !== tab;
    });
  }

  const splitter = byId("splitter");
  const side = /** @type {HTMLElement} */ (splitter.nextElementSibling);
  /** @param {number} width */
  const resize = (width) => {
    side.style.setProperty(
      "--side",
      `${Math.max(Math.min(width, innerWidth - MIN_TIMELINE_WIDTH), MIN_WIDTH)}px`,
    );
  };
  splitter.onpointerdown = (event) => {
    event.preventDefault();
    splitter.setPointerCapture(event.pointerId);
  };
  splitter.onpointermove = ({ pointerId, clientX }) => {
    if (splitter.hasPointerCapture(pointerId))
      resize(side.getBoundingClientRect().right - clientX - 4);
  };
  splitter.onkeydown = ({ key }) => {
    if (key === "ArrowLeft") resize(side.offsetWidth + KEY_STEP);
    if (key === "ArrowRight") resize(side.offsetWidth - KEY_STEP);
  };
}
