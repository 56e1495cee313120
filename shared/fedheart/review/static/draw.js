// Drawing one slice. The context's units are the slice's pixels.

const UNCERTAINTY_RGB = [255, 196, 0];
const FILL_OPACITY = 0.1;

// Marching squares: for each pattern of four neighbouring pixels, the edge midpoints to join.
const [TOP, RIGHT, BOTTOM, LEFT] = [[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]];
const CROSSINGS = [
  [], [LEFT, TOP], [TOP, RIGHT], [LEFT, RIGHT], [RIGHT, BOTTOM], [LEFT, TOP, RIGHT, BOTTOM],
  [TOP, BOTTOM], [LEFT, BOTTOM],
];

const scratch = document.createElement("canvas");

function drawPixels(context, { width, height }, setPixel) {
  const image = new ImageData(width, height);
  for (let i = 0; i < width * height; i++) setPixel(image.data, 4 * i, i);
  Object.assign(scratch, { width, height }).getContext("2d").putImageData(image, 0, 0);
  context.drawImage(scratch, 0, 0);
}

function drawTint(context, plane, rgbAt, opacityAt) {
  drawPixels(context, plane, (data, at, i) => {
    if ((data[at + 3] = opacityAt(i))) data.set(rgbAt(i), at);
  });
}

function outlines({ width, height }, labels) {
  const paths = new Map();
  const at = (x, y) => (x < 0 || y < 0 || x >= width || y >= height ? 0 : labels[y * width + x]);
  for (let y = -1; y < height; y++) {
    for (let x = -1; x < width; x++) {
      const a = at(x, y), b = at(x + 1, y), c = at(x + 1, y + 1), d = at(x, y + 1);
      if (a === b && b === c && c === d) continue;
      for (const value of new Set([a, b, c, d].filter(Boolean))) {
        const pattern = (a === value) | ((b === value) << 1) | ((c === value) << 2) | ((d === value) << 3);
        if (!paths.has(value)) paths.set(value, new Path2D());
        CROSSINGS[Math.min(pattern, 15 - pattern)].forEach(([dx, dy], index) => {
          paths.get(value)[index % 2 ? "lineTo" : "moveTo"](x + 0.5 + dx, y + 0.5 + dy);
        });
      }
    }
  }
  return [...paths].sort(([a], [b]) => a - b);
}

const rgbOf = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

export function drawPlane(context, plane, structures, look, lineWidth) {
  const { level, contrast } = look;
  context.imageSmoothingQuality = "high";
  drawPixels(context, plane, (data, at, i) => {
    data[at] = data[at + 1] = data[at + 2] = 128 + (plane.grey[i] - level) * contrast;
    data[at + 3] = 255;
  });
  if (look.uncertainty) {
    drawTint(context, plane, () => UNCERTAINTY_RGB, (i) => plane.uncertainty[i]);
  }
  if (!look.contours) return;
  const labels = look.automatic ? plane.automatic : plane.labels;
  const colours = structures.map(({ colour }) => rgbOf(colour));
  drawTint(context, plane, (i) => colours[labels[i] - 1], (i) => labels[i] && 255 * FILL_OPACITY);
  Object.assign(context, { lineWidth, lineCap: "round" });
  for (const [value, path] of outlines(plane, labels)) {
    context.strokeStyle = structures[value - 1].colour;
    context.stroke(path);
  }
}

/** Show a box of the plane in the middle of a canvas. Returns CSS pixels for each of the plane's. */
export function frameBox(context, plane, [left, top, across, down], width, height) {
  const [pixelWidth, pixelHeight] = plane.pixel;
  const zoom = Math.min(width / (across * pixelWidth), height / (down * pixelHeight));
  context.translate(width / 2, height / 2);
  context.scale(zoom * pixelWidth, zoom * pixelHeight);
  context.translate(-left - across / 2, -top - down / 2);
  return zoom * pixelWidth;
}
