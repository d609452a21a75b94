/**
 * The first index below `length` at which `reached` holds, or `length`.
 * @param {number} length
 * @param {(index: number) => boolean} reached false up to some index, and true from there on
 */
export function bisect(length, reached) {
  let low = 0;
  let high = length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
