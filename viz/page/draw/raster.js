/** A canvas's pixels, written directly: tens of thousands of `fillRect` calls would miss a frame. */
export class Raster {
  /** Device pixels per CSS pixel. */
  ratio = 1;
  width = 0;
  height = 0;
  /** Nothing is drawn above this row of pixels. */
  top = 0;
  #image = new ImageData(1, 1);
  pixels = new Int32Array(1);

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    this.context = /** @type {CanvasRenderingContext2D} */ (
      canvas.getContext("2d", { alpha: false })
    );
  }

  /** Matches the canvas's size on the screen, and clears it. @param {number} background */
  begin(background) {
    this.ratio = devicePixelRatio;
    const width = Math.max(this.device(this.canvas.clientWidth), 1);
    const height = Math.max(this.device(this.canvas.clientHeight), 1);
    if (width !== this.width || height !== this.height) {
      this.width = this.canvas.width = width;
      this.height = this.canvas.height = height;
      this.#image = new ImageData(width, height);
      this.pixels = new Int32Array(this.#image.data.buffer);
    }
    this.top = 0;
    this.pixels.fill(background);
  }

  /** @param {number} cssPixels */
  device(cssPixels) {
    return Math.round(cssPixels * this.ratio);
  }

  /** In whole device pixels. @param {number} left @param {number} top @param {number} right
   * @param {number} bottom @param {number} colour */
  fill(left, top, right, bottom, colour) {
    const { pixels, width } = this;
    const from = Math.max(left, 0);
    const to = Math.min(right, width);
    const stop = Math.min(bottom, this.height) * width;
    let at = Math.max(top, this.top) * width;
    if (to - from === 1) for (at += from; at < stop; at += width) pixels[at] = colour;
    else if (to > from) for (; at < stop; at += width) pixels.fill(colour, at + from, at + to);
  }

  /** Shows the pixels; the context that it returns draws over them, in CSS pixels. */
  show() {
    this.context.putImageData(this.#image, 0, 0);
    this.context.setTransform(this.ratio, 0, 0, this.ratio, 0, 0);
    this.context.textBaseline = "middle";
    return this.context;
  }
}
