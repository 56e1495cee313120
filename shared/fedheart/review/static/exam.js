// The open exam: what the server says of it, and its pixels.

import { examPath, getJson, request } from "./server.js";

const LAYERS = ["grey", "labels", "automatic", "uncertainty"];

export class Exam {
  #stacks = new Map();
  #requests = new Map();

  static async open(name) {
    return Object.assign(new Exam(), await getJson(examPath(name)));
  }

  load(frame) {
    if (!this.#requests.has(frame)) {
      const loading = request(`${examPath(this.name)}/frames/${frame}`)
        .then((response) => response.arrayBuffer())
        .then((buffer) => this.#stacks.set(frame, new Uint8Array(buffer)));
      loading.catch(() => this.#requests.delete(frame));
      this.#requests.set(frame, loading);
    }
    return this.#requests.get(frame);
  }

  slices(frame) {
    return this.frames[frame].shape[0];
  }

  /** One slice's layers, as views that can be painted on; null until its frame has loaded. */
  plane(frame, slice) {
    const bytes = this.#stacks.get(frame);
    if (!bytes) return null;
    const { shape: [slices, height, width], pixel, crop } = this.frames[frame];
    const plane = { width, height, pixel, crop };
    LAYERS.forEach((layer, index) => {
      const start = (index * slices + slice) * width * height;
      plane[layer] = bytes.subarray(start, start + width * height);
    });
    return plane;
  }

  /** The frames that are measured, in order, each with a name such as "ED" or "RV ES". */
  keyFrames() {
    const structures = Object.entries(this.state.key_frames);
    const names = new Map();
    for (const [structure, frames] of structures) {
      for (const [name, frame] of Object.entries(frames)) {
        const shared = structures.every(([, other]) => other[name] === frame);
        const label = `${shared ? "" : `${structure} `}${name.toUpperCase()}`;
        names.set(frame, new Set(names.get(frame)).add(label));
      }
    }
    return [...names]
      .map(([frame, labels]) => ({ frame, name: [...labels].join(", ") }))
      .sort((a, b) => a.frame - b.frame);
  }
}
