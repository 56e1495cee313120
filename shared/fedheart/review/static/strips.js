// The two ways through an exam: the column of slices, and the volume curves along its frames.

import { button, element, freshContext } from "./dom.js";
import { drawPlane, frameBox } from "./draw.js";

const THUMBNAIL = 68;
const MARGIN = { left: 52, right: 22, top: 12, bottom: 20 };

export function drawSlices(column, { exam, frame, slice, look }, go) {
  const count = exam.slices(frame);
  column.hidden = count < 2;
  if (column.children.length !== count) {
    const thumbnail = (_, z) => button([element("canvas"), element("span")], () => go({ slice: z }));
    column.replaceChildren(...Array.from({ length: count }, thumbnail));
  }
  [...column.children].forEach((node, z) => {
    const plane = exam.plane(frame, z), [canvas, caption] = node.children;
    node.setAttribute("aria-pressed", z === slice);
    caption.textContent = z + 1;
    const context = freshContext(canvas, THUMBNAIL, THUMBNAIL);
    if (!plane) return;
    const scale = frameBox(context, plane, plane.crop, THUMBNAIL, THUMBNAIL);
    drawPlane(context, plane, exam.structures, look, 0.9 / scale);
  });
}

export function frameAt(canvas, x, frames) {
  const width = canvas.clientWidth - MARGIN.left - MARGIN.right;
  return Math.min(Math.max(Math.round(((x - MARGIN.left) / width) * (frames - 1)), 0), frames - 1);
}

export function drawCurves(canvas, { exam, frame }) {
  const frames = exam.frames.length, curves = Object.entries(exam.state.curves);
  // Two frames are ED and ES, and a line between them would mean nothing.
  if ((canvas.hidden = frames < 3)) return;
  const context = freshContext(canvas), bottom = canvas.clientHeight - MARGIN.bottom;
  const top = 50 * Math.ceil(Math.max(1, ...curves.flatMap(([, curve]) => curve)) / 50);
  const x = (t) => MARGIN.left + (t / (frames - 1)) * (canvas.clientWidth - MARGIN.left - MARGIN.right);
  const y = (ml) => bottom - (ml / top) * (bottom - MARGIN.top);
  const line = (points, strokeStyle, lineWidth) => {
    context.beginPath();
    for (const point of points) context.lineTo(...point);
    Object.assign(context, { strokeStyle, lineWidth }).stroke();
  };

  Object.assign(context, { font: "10px system-ui", fillStyle: "#93a0af", textAlign: "right" });
  for (const ml of curves.length ? [0, top / 2, top] : []) {
    line([[x(0), y(ml)], [x(frames - 1), y(ml)]], "#2c3541", 1);
    context.fillText(`${ml} ml`, MARGIN.left - 9, y(ml) + 3);
  }
  context.textAlign = "center";
  for (let t = 0; t < frames; t += Math.ceil(frames / 25)) context.fillText(t + 1, x(t), bottom + 14);
  line([[x(frame), MARGIN.top - 6], [x(frame), bottom]], "#e3e8ee", 1);

  for (const [name, curve] of curves) {
    const { colour } = exam.structures.find((structure) => structure.name === name);
    line(curve.map((ml, t) => [x(t), y(ml)]), colour, 1.8);
    context.fillStyle = colour;
    for (const t of Object.values(exam.state.key_frames[name] ?? {})) {
      context.beginPath();
      context.arc(x(t), y(curve[t]), 4, 0, 2 * Math.PI);
      context.fill();
    }
  }
}
