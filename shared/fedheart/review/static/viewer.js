// The large image: painting, and the mouse as radiologists know it.

import { freshContext } from "./dom.js";
import { drawPlane, frameBox } from "./draw.js";

const WHEEL_STEP = 50;

export class Viewer {
  #stroke = null;
  #pointer = null;
  #wheel = 0;
  #toPlane = new DOMMatrix();

  /** `view` is the page's shared state, and `page` what the viewer may ask of it. */
  constructor(canvas, view, page) {
    Object.assign(this, { canvas, view, page });
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = () => this.finishStroke();
    canvas.onpointerleave = () => {
      this.#pointer = null;
      this.draw();
    };
    canvas.addEventListener("wheel", (event) => this.#scroll(event), { passive: false });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  get #plane() {
    return this.view.exam?.plane(this.view.frame, this.view.slice);
  }

  /** The stroke under way, as an edit. */
  get unfinished() {
    const stroke = this.#stroke;
    return stroke && { kind: "paint", ...stroke.place, pixels: [...stroke.pixels] };
  }

  draw() {
    const { canvas, view } = this, plane = this.#plane, context = freshContext(canvas);
    if (!plane) return;
    const box = view.box ?? plane.crop;
    const scale = frameBox(context, plane, box, canvas.clientWidth, canvas.clientHeight);
    this.#toPlane = context.getTransform().inverse().scale(devicePixelRatio);
    drawPlane(context, plane, view.exam.structures, view.look, 1.6 / scale);
    if (this.#pointer && view.brush !== null) {
      const { x, y } = this.#toPlane.transformPoint(this.#pointer);
      context.beginPath();
      context.ellipse(x, y, ...this.#radii(plane), 0, 0, 2 * Math.PI);
      context.strokeStyle = view.exam.structures[view.brush - 1]?.colour ?? "#fff";
      context.lineWidth = 1 / scale;
      context.stroke();
    }
  }

  zoom(factor) {
    if (!this.#plane) return;
    const [left, top, across, down] = this.view.box ?? this.#plane.crop;
    if (across / factor < 8 || across / factor > 4 * this.#plane.width) return;
    const trim = (1 - 1 / factor) / 2;
    this.view.box = [left + across * trim, top + down * trim, across / factor, down / factor];
    this.draw();
  }

  finishStroke() {
    const edit = this.unfinished;
    this.#stroke = null;
    if (edit?.pixels.length) this.page.edit(edit);
  }

  #radii({ pixel: [width, height] }) {
    // Never under half a pixel's diagonal, or a click could miss every pixel's centre.
    const radius = Math.max(this.view.size / 2, 0.71);
    return [radius, (radius * width) / height];
  }

  #press(event) {
    const { view } = this;
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointer = { x: event.offsetX, y: event.offsetY };
    if (event.button !== 0 || view.brush === null || !this.#plane || !this.page.mayEdit()) return;
    const place = { frame: view.frame, slice: view.slice, value: event.shiftKey ? 0 : view.brush };
    this.#stroke = { place, pixels: new Set() };
    this.#paint(this.#pointer, this.#pointer);
    this.draw();
  }

  #move(event) {
    const { view } = this, now = { x: event.offsetX, y: event.offsetY };
    const before = this.#pointer ?? now;
    this.#pointer = now;
    if (this.#stroke) {
      this.#paint(before, now);
    } else if (event.buttons & 2) {
      view.look.contrast = Math.min(Math.max(view.look.contrast * 0.996 ** (now.x - before.x), 0.3), 8);
      view.look.level = Math.min(Math.max(view.look.level + (now.y - before.y) / 3, 0), 255);
    } else if (event.buttons && this.#plane) {
      const [from, to] = [before, now].map((point) => this.#toPlane.transformPoint(point));
      const [left, top, ...size] = view.box ?? this.#plane.crop;
      view.box = [left + from.x - to.x, top + from.y - to.y, ...size];
    } else if (view.brush === null) {
      return;
    }
    this.draw();
  }

  #scroll(event) {
    event.preventDefault();
    const distance = event.deltaMode ? Math.sign(event.deltaY) * WHEEL_STEP : event.deltaY;
    if (event.ctrlKey) return this.zoom(0.997 ** distance);
    // A touchpad sends many small steps where a wheel sends one.
    if (Math.abs((this.#wheel += distance)) >= WHEEL_STEP) {
      this.page.go({ slice: this.view.slice + Math.sign(this.#wheel) });
      this.#wheel = 0;
    }
  }

  /** Sweep the brush along a line, so that a quick hand leaves no gaps. */
  #paint(start, end) {
    const plane = this.#plane, { place, pixels } = this.#stroke, [rx, ry] = this.#radii(plane);
    const [from, to] = [start, end].map((point) => this.#toPlane.transformPoint(point));
    const steps = Math.max(1, Math.ceil(2 * Math.hypot(to.x - from.x, to.y - from.y)));
    for (let step = 0; step <= steps; step++) {
      const cx = from.x + ((to.x - from.x) * step) / steps - 0.5;
      const cy = from.y + ((to.y - from.y) * step) / steps - 0.5;
      for (let y = Math.max(0, Math.ceil(cy - ry)); y <= Math.min(plane.height - 1, cy + ry); y++) {
        for (let x = Math.max(0, Math.ceil(cx - rx)); x <= Math.min(plane.width - 1, cx + rx); x++) {
          const index = y * plane.width + x;
          if (Math.hypot((x - cx) / rx, (y - cy) / ry) <= 1 && plane.labels[index] !== place.value) {
            plane.labels[index] = place.value;
            pixels.add(index);
          }
        }
      }
    }
  }
}
