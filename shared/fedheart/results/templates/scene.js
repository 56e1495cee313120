// Draws the report's meshes with a depth buffer of its own: hospital desktops often lack WebGL.
"use strict";
const canvas = document.getElementById("scene");
const context = canvas.getContext("2d");
const size = canvas.width;
const picture = context.createImageData(size, size);
const depths = new Float32Array(size * size);
const parts = JSON.parse(document.getElementById("meshes").textContent);
const LETTERS = [["R", "L"], ["A", "P"], ["S", "I"]];
let [yaw, pitch, zoom, radius, pending] = [Math.PI / 3, 0.35, 1, 0, false];

for (const part of parts) {
  const { vertices, faces } = part;
  part.rgb = [1, 3, 5].map((at) => parseInt(part.colour.slice(at, at + 2), 16));
  part.normals = new Float32Array(vertices.length);
  for (let f = 0; f < faces.length; f += 3) {
    const corners = faces.slice(f, f + 3);
    const [a, b, c] = corners.map((n) => vertices.slice(3 * n, 3 * n + 3));
    for (let i = 0; i < 3; i++) {
      const [j, k] = [(i + 1) % 3, (i + 2) % 3];
      const area = (b[j] - a[j]) * (c[k] - a[k]) - (b[k] - a[k]) * (c[j] - a[j]);
      for (const n of corners) part.normals[3 * n + i] += area;
    }
    radius = Math.max(radius, Math.hypot(...a));
  }
}

// The screen's right, up and towards the reader, in RAS. A yaw of 0 faces the body's front.
function camera() {
  const [sy, cy, sp, cp] = [Math.sin(yaw), Math.cos(yaw), Math.sin(pitch), Math.cos(pitch)];
  return [[-cy, -sy, 0], [sy * sp, -cy * sp, cp], [-sy * cp, cy * cp, sp]];
}

function project({ vertices, normals }, [right, up, out]) {
  const scale = (0.48 * size * zoom) / radius;
  const dot = (axis, v, n) => axis[0] * v[n] + axis[1] * v[n + 1] + axis[2] * v[n + 2];
  const points = [];
  for (let n = 0; n < vertices.length; n += 3) {
    const length = Math.hypot(normals[n], normals[n + 1], normals[n + 2]) || 1;
    const facing = (0.9 * dot(out, normals, n) + 0.4 * dot(up, normals, n)) / length;
    const z = dot(out, vertices, n);
    const [x, y] = [scale * dot(right, vertices, n), -scale * dot(up, vertices, n)];
    const light = (0.3 + 0.7 * Math.max(facing, 0)) * (0.92 + (0.2 * z) / radius);
    points.push({ x: size / 2 + x, y: size / 2 + y, z, light });
  }
  return points;
}

function fill(a, b, c, rgb) {
  const area = (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
  if (area >= 0) return; // It faces away.
  const left = Math.max(Math.ceil(Math.min(a.x, b.x, c.x)), 0);
  const right = Math.min(Math.max(a.x, b.x, c.x), size - 1);
  const bottom = Math.min(Math.max(a.y, b.y, c.y), size - 1);
  for (let y = Math.max(Math.ceil(Math.min(a.y, b.y, c.y)), 0); y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      const u = ((b.x - x) * (c.y - y) - (b.y - y) * (c.x - x)) / area;
      const v = ((c.x - x) * (a.y - y) - (c.y - y) * (a.x - x)) / area;
      const w = 1 - u - v;
      const z = u * a.z + v * b.z + w * c.z;
      const at = y * size + x;
      if (Math.min(u, v, w) < -1e-6 || z <= depths[at]) continue;
      depths[at] = z;
      const light = u * a.light + v * b.light + w * c.light;
      for (let i = 0; i < 3; i++) picture.data[4 * at + i] = rgb[i] * light;
      picture.data[4 * at + 3] = 255;
    }
  }
}

function letters([right, up]) {
  Object.assign(context, { fillStyle: "#fff", font: "24px sans-serif", textAlign: "center" });
  LETTERS.forEach((pair, axis) => {
    const length = Math.hypot(right[axis], up[axis]);
    if (length < 0.6) return; // It points at the reader.
    pair.forEach((letter, back) => {
      const reach = ((back ? -0.465 : 0.465) * size) / length;
      context.fillText(letter, size / 2 + reach * right[axis], size / 2 - reach * up[axis] + 8);
    });
  });
}

function draw() {
  pending = false;
  const axes = camera();
  picture.data.fill(0);
  depths.fill(-Infinity);
  parts.forEach((part, number) => {
    if (!document.getElementById(`part-${number}`).checked) return;
    const [points, faces] = [project(part, axes), part.faces];
    for (let f = 0; f < faces.length; f += 3) {
      fill(points[faces[f]], points[faces[f + 1]], points[faces[f + 2]], part.rgb);
    }
  });
  context.putImageData(picture, 0, 0);
  if ("oriented" in canvas.dataset) letters(axes);
}

function look(newYaw = yaw, newPitch = pitch) {
  [yaw, pitch] = [newYaw, Math.max(-Math.PI / 2, Math.min(Math.PI / 2, newPitch))];
  if (!pending) requestAnimationFrame(draw);
  pending = true;
}

canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = (event) => {
  if (event.buttons) look(yaw - event.movementX / 100, pitch + event.movementY / 100);
};
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom = Math.max(0.5, Math.min(4, zoom * Math.exp(-event.deltaY / 600)));
  look();
};
canvas.onkeydown = (event) => {
  const steps = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  if (!(event.key in steps)) return;
  event.preventDefault();
  look(yaw + steps[event.key][0] / 6, pitch + steps[event.key][1] / 6);
};
for (const button of document.querySelectorAll("[data-view]")) {
  button.onclick = () => look(...JSON.parse(button.dataset.view).map((d) => (d * Math.PI) / 180));
}
document.addEventListener("change", () => look());
draw();
