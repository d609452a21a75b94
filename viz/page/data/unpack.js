// The inverse of viz/payload/packing.py.

const ZLIB_HEADER_BYTES = 2;
const EMPTY_LAST_BLOCK = [3, 0];

/** @param {string} base64 @returns {Uint8Array<ArrayBuffer>} */
function decoded(base64) {
  // Several times as fast, but only in browsers from 2025 on.
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** @param {string} base64 */
export function inflate(base64) {
  return inflateBytes(decoded(base64), "deflate");
}

/** The heads of many blocks, end to end: starting a stream costs more than inflating a small block.
 * @param {string[]} texts @param {number[]} sizes of the heads, deflated */
export function inflateHeads(texts, sizes) {
  const joined = new Uint8Array(sizes.reduce((sum, size) => sum + size, EMPTY_LAST_BLOCK.length));
  let at = 0;
  sizes.forEach((size, block) => {
    const head = decoded(texts[block].slice(0, 4 * Math.ceil(size / 3)));
    joined.set(head.subarray(ZLIB_HEADER_BYTES, size), at);
    at += size - ZLIB_HEADER_BYTES;
  });
  joined.set(EMPTY_LAST_BLOCK, at);
  return inflateBytes(joined.subarray(0, at + EMPTY_LAST_BLOCK.length), "deflate-raw");
}

/** @param {Uint8Array<ArrayBuffer>} bytes @param {CompressionFormat} format */
function inflateBytes(bytes, format) {
  const inflater = new DecompressionStream(format);
  const writer = inflater.writable.getWriter();
  // A damaged block also fails on the reading side, which is where it is reported.
  Promise.allSettled([writer.write(bytes), writer.close()]);
  return new Response(inflater.readable).arrayBuffer();
}

const [HEADER_BYTES, COLUMN_BYTES] = [5, 9];

/** @param {ArrayBuffer} buffer @returns {Numbers[]} */
export function unpackColumns(buffer) {
  return unpackFrom(buffer, 0, Infinity).columns;
}

/** The first columns of the block at an offset, and where they end.
 * @param {ArrayBuffer} buffer @param {number} offset @param {number} most */
export function unpackFrom(buffer, offset, most) {
  const header = new DataView(buffer, offset);
  const [length, count] = [header.getUint32(0, true), header.getUint8(4)];
  const columns = [];
  let at = offset + HEADER_BYTES + count * COLUMN_BYTES;
  for (let column = 0; column < Math.min(count, most); column++) {
    const low = header.getFloat64(HEADER_BYTES + column * COLUMN_BYTES, true);
    const width = header.getUint8(HEADER_BYTES + column * COLUMN_BYTES + 8);
    const planes = new Uint8Array(buffer, at, length * width);
    const fits = Math.abs(low) + 256 ** width < 2 ** 31;
    columns.push(fits ? narrow(planes, length, low) : wide(planes, length, low));
    at += planes.length;
  }
  return { columns, end: at };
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
