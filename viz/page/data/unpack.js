// The inverse of viz/payload/packing.py.

/** @param {string} base64 @returns {Promise<ArrayBuffer>} */
export function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const inflater = new DecompressionStream("deflate");
  const writer = inflater.writable.getWriter();
  // A damaged block also fails on the reading side, which is where it is reported.
  Promise.allSettled([writer.write(bytes), writer.close()]);
  return new Response(inflater.readable).arrayBuffer();
}

const [HEADER_BYTES, COLUMN_BYTES] = [5, 9];

/** @param {ArrayBuffer} buffer @returns {Numbers[]} */
export function unpackColumns(buffer) {
  const header = new DataView(buffer);
  const [length, count] = [header.getUint32(0, true), header.getUint8(4)];
  const columns = [];
  for (let column = 0, at = HEADER_BYTES + count * COLUMN_BYTES; column < count; column++) {
    const low = header.getFloat64(HEADER_BYTES + column * COLUMN_BYTES, true);
    const width = header.getUint8(HEADER_BYTES + column * COLUMN_BYTES + 8);
    const planes = new Uint8Array(buffer, at, length * width);
    const fits = Math.abs(low) + 256 ** width < 2 ** 31;
    columns.push(fits ? narrow(planes, length, low) : wide(planes, length, low));
    at += planes.length;
  }
  return columns;
}

/** @param {Uint8Array} planes @param {number} length @param {number} low */
function narrow(planes, length, low) {
  const column = new Int32Array(length).fill(low);
  for (let at = 0, shift = 0; at < planes.length; at += length, shift += 8) {
    for (let i = 0; i < length; i++) column[i] += planes[at + i] << shift;
  }
  return column;
}

/** @param {Uint8Array} planes @param {number} length @param {number} low */
function wide(planes, length, low) {
  const column = new Float64Array(length).fill(low);
  for (let at = 0, scale = 1; at < planes.length; at += length, scale *= 256) {
    for (let i = 0; i < length; i++) column[i] += planes[at + i] * scale;
  }
  return column;
}
