import { byId } from "../dom.js";

const OFFSET = 14;

/** Shows the content beside the pointer, or nothing if there is none.
 * @param {MouseEvent} pointer @param {Node[]} content */
export function showTooltip({ clientX, clientY }, content) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !content.length;
  tooltip.replaceChildren(...content);
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = clientX + OFFSET + width < innerWidth ? clientX + OFFSET : clientX - OFFSET - width;
  const top =
    clientY + OFFSET + height < innerHeight ? clientY + OFFSET : clientY - OFFSET - height;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${Math.max(top, 0)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
