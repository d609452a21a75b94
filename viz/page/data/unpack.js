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
  return inflateAside(joined.subarray(0, at + EMPTY_LAST_BLOCK.length));
}

const WORKER_SOURCE = `onmessage = ({ data, ports: [port] }) =>
  (${inflateBytes})(data, "deflate-raw").then(
    (buffer) => port.postMessage(buffer, [buffer]),
    (error) => port.postMessage(error.message));`;
/** Inflating is the slower half of a sum, so two threads share it. */
const WORKERS = 2;
/** @type {Worker[]} The one that was used longest ago comes first. */
const workers = [];

/** On other threads, so that this one can add up meanwhile.
 * @param {Uint8Array<ArrayBuffer>} bytes @returns {Promise<ArrayBuffer>} */
function inflateAside(bytes) {
  const worker =
    (workers.length === WORKERS && workers.shift()) ||
    new Worker(URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" })));
  workers.push(worker);
  const { port1, port2 } = new MessageChannel();
  worker.postMessage(bytes, [bytes.buffer, port2]);
  return new Promise((resolve, reject) => {
    port1.onmessage = ({ data }) => {
      port1.close();
      if (typeof data === "string") reject(new Error(data));
      else resolve(data);
    };
  });
}

/** The worker gets its text, so it may use nothing else of this module.
 * @param {Uint8Array<ArrayBuffer>} bytes @param {CompressionFormat} format */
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
 * @param {ArrayBuffer} buffer @param {number} offset @param {number} most
 * @param {Int32Array[]} spare is written over, where allocating would cost more than unpacking */
export function unpackFrom(buffer, offset, most, spare = []) {
  const header = new DataView(buffer, offset);
  const [length, count] = [header.getUint32(0, true), header.getUint8(4)];
  const columns = [];
  let at = offset + HEADER_BYTES + count * COLUMN_BYTES;
  for (let column = 0; column < Math.min(count, most); column++) {
    const low = header.getFloat64(HEADER_BYTES + column * COLUMN_BYTES, true);
    const width = header.getUint8(HEADER_BYTES + column * COLUMN_BYTES + 8);
    const planes = new Uint8Array(buffer, at, length * width);
    const fits = Math.abs(low) + 256 ** width < 2 ** 31;
    columns.push(fits ? narrow(planes, length, low, spare[column]) : wide(planes, length, low));
    at += planes.length;
  }
  return { columns, end: at };
}

/** Of at most three planes, in one pass.
 * @param {Uint8Array} planes @param {number} length @param {number} low @param {Int32Array} column */
function narrow(planes, length, low, column = new Int32Array(length)) {
  const base = low | 0;
  if (planes.length === 0) column.fill(base, 0, length);
  else if (planes.length === length && base === 0) column.set(planes);
  else if (planes.length === length) for (let i = 0; i < length; i++) column[i] = base + planes[i];
  else if (planes.length === 2 * length)
    for (let i = 0; i < length; i++) column[i] = base + planes[i] + (planes[length + i] << 8);
  else
    for (let i = 0; i < length; i++)
      column[i] = base + planes[i] + (planes[length + i] << 8) + (planes[2 * length + i] << 16);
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
