// The page: what is shown, and what each control and key does.

import { button, byId, element, fill } from "./dom.js";
import { Exam } from "./exam.js";
import { showFindings, showQueue } from "./panel.js";
import { Outbox, examPath, getJson, postJson } from "./server.js";
import { drawCurves, drawSlices, frameAt } from "./strips.js";
import { Viewer } from "./viewer.js";

const MESSAGE_MS = 6000;
const DEFAULT_FRAME_MS = 50;
const PLAIN_WINDOW = { level: 128, contrast: 1 };
const LAYERS = { c: "contours", u: "uncertainty", a: "automatic" };

const view = {
  exam: null, frame: 0, slice: 0, box: null, brush: null, size: 4,
  look: { ...PLAIN_WINDOW, contours: true, uncertainty: false, automatic: false },
};
let queue = [], playing = null, messageTimer = null, opening = 0, busy = false;

const viewer = new Viewer(byId("image"), view, { edit, go, mayEdit });
const outbox = new Outbox({ onSaved, onRefused, onChange: showSaved });

function say(text) {
  clearTimeout(messageTimer);
  Object.assign(byId("message"), { textContent: text, hidden: !text });
  messageTimer = setTimeout(() => (byId("message").hidden = true), MESSAGE_MS);
}

// Moving about

async function open(name, place) {
  const turn = ++opening;
  viewer.finishStroke();
  play(false);
  await outbox.flush();
  const exam = await Exam.open(name);
  const middle = { frame: 0, slice: exam.slices(0) >> 1 };
  const { frame, slice } = place ?? exam.automatic.landmarks[0] ?? middle;
  await exam.load(frame);
  if (turn !== opening) return;
  // An edit made while this loaded is not in it.
  if (name === view.exam?.name && (outbox.waiting.length || view.exam.state.revision > exam.state.revision)) {
    return open(name, view);
  }
  viewer.finishStroke();
  if (!place) Object.assign(view, { box: null, look: { ...view.look, ...PLAIN_WINDOW } });
  Object.assign(view, { exam, frame, slice });
  history.replaceState(null, "", `#${encodeURIComponent(name)}`);
  // Fields and buttons that look the same would otherwise still act on the last exam.
  for (const id of ["questions", "key-frames"]) byId(id).replaceChildren();
  showAll();
  // Ahead of need. A frame that fails here is asked for again when the reader gets to it.
  for (let t = 0; t < exam.frames.length && view.exam === exam; t++) await exam.load(t).catch(() => {});
}

function go({ frame = view.frame, slice = view.slice }) {
  const { exam } = view;
  viewer.finishStroke();
  view.frame = (frame + exam.frames.length) % exam.frames.length;
  view.slice = Math.min(Math.max(slice, 0), exam.slices(view.frame) - 1);
  if (!exam.plane(view.frame, 0)) exam.load(view.frame).then(showPlace);
  showPlace();
}

function goToKeyFrame(frame) {
  play(false);
  go({ frame, slice: view.exam.automatic.landmarks.find((mark) => mark.frame === frame)?.slice });
}

function nextKeyFrame() {
  const frames = view.exam.keyFrames().map(({ frame }) => frame);
  if (frames.length) goToKeyFrame(frames.find((frame) => frame > view.frame) ?? frames[0]);
}

function nextExam(step) {
  const at = queue.findIndex(({ name }) => name === view.exam.name);
  return open(queue.at((at + step) % queue.length).name);
}

function play(on = !playing) {
  clearInterval(playing);
  const frames = view.exam?.frames.length ?? 0;
  const interval = frames > 2 ? (view.exam.frame_ms ?? DEFAULT_FRAME_MS) : 500;
  playing = on && frames > 1 ? setInterval(() => go({ frame: view.frame + 1 }), interval) : null;
  byId("play").setAttribute("aria-pressed", Boolean(playing));
  if (view.exam) showPlace();
}

// Editing

function mayEdit() {
  const obstacle =
    (busy && "This case is being saved.") ||
    (outbox.trouble && "Editing waits until the last edit is saved.") ||
    (view.exam.state.status === "accepted" && "This case is accepted. Reopen it to change it.");
  if (obstacle) say(obstacle);
  // The reader must see what they change.
  else Object.assign(view.look, { contours: true, automatic: false });
  play(false);
  return !obstacle;
}

function edit(change) {
  outbox.add(view.exam.name, change);
}

function command(change) {
  viewer.finishStroke();
  if (mayEdit()) edit(change);
}

const toggle = (part) => command({ kind: "toggle", part, frame: view.frame, slice: view.slice });
const answer = (column, text) => command({ kind: "answer", column, text });
const undo = () => command({ kind: "undo" });

function onSaved(item, { plane, ...state }) {
  const { exam } = view;
  if (item.exam !== exam?.name) return;
  // Another window has edited this case, or the answer to an earlier try was lost.
  if (state.revision !== exam.state.revision + 1 || (item.edit.pixels && !plane)) open(exam.name, view);
  exam.state = state;
  if (plane) {
    const labels = exam.plane(plane.frame, plane.slice)?.labels;
    labels?.set(Uint8Array.from(atob(plane.labels), (byte) => byte.charCodeAt(0)));
    // Strokes that the server has not seen yet stay on top.
    const later = [...outbox.waiting.map((each) => each.edit), viewer.unfinished];
    for (const stroke of later.filter((e) => e?.pixels && e.frame === plane.frame && e.slice === plane.slice)) {
      for (const index of stroke.pixels) labels[index] = stroke.value;
    }
    if (item.edit.kind === "undo") go(plane);
  }
  showAll();
}

function onRefused(item, refusal) {
  say(refusal.message);
  if (item.exam !== view.exam?.name) return;
  if (item.edit.pixels) open(item.exam, view);
  byId("questions").replaceChildren();
  showAll();
}

async function acceptOrReopen() {
  if (busy) return;
  const { exam } = view, accepting = exam.state.status !== "accepted";
  viewer.finishStroke();
  busy = true;
  showAll();
  try {
    await outbox.flush();
    const action = accepting ? `accept/${exam.state.revision}` : "reopen";
    exam.state = await postJson(`${examPath(exam.name)}/${action}`);
    queue.find(({ name }) => name === exam.name).status = exam.state.status;
    say(exam.state.notices.join(" "));
  } catch (error) {
    say(error.message);
    return open(exam.name, view);
  } finally {
    busy = false;
    showAll();
  }
  const next = queue.find(({ status }) => status !== "accepted");
  if (accepting && next && view.exam === exam) await open(next.name);
}

// Showing

function choose(brush) {
  view.brush = brush;
  showPlace();
}

function resize(size) {
  byId("size").value = size;
  view.size = Number(byId("size").value);
  viewer.draw();
}

function flip(layer) {
  view.look[layer] = !view.look[layer];
  showPlace();
}

function showSaved() {
  const { trouble, waiting } = outbox;
  byId("saved").textContent = trouble ? "Not saved" : waiting.length || busy ? "Saving…" : "Saved";
  byId("saved").className = trouble ? "failing" : "";
  if (trouble) say(`Not saved yet: ${trouble} Keep this page open: it tries again every second.`);
}

function showPlace() {
  const { exam, frame, slice, brush, look } = view, keyFrames = exam.keyFrames();
  const locked = exam.state.status === "accepted";
  const present = new Set(exam.plane(frame, slice)?.labels);
  const here = keyFrames.find((key) => key.frame === frame);
  const role = here ? ` · ${here.name}` : keyFrames.length ? " · not measured" : "";
  const mark = exam.automatic.landmarks.find((each) => each.frame === frame && each.slice === slice);
  byId("where").textContent =
    `Slice ${slice + 1}/${exam.slices(frame)}${mark ? ` · ${mark.name}` : ""}\n` +
    `Frame ${frame + 1}/${exam.frames.length}${role}`;
  byId("time").hidden = exam.frames.length < 2;

  const tool = (content, value, key) => button(content, () => choose(value), { key, pressed: brush === value });
  fill(byId("brushes"), [
    tool("Move", null, "M"),
    ...exam.structures.map(({ name, colour }, i) => {
      const swatch = element("span", { className: "swatch", style: `background: ${colour}` });
      return tool([swatch, name], i + 1, i < 9 ? `${i + 1}` : "");
    }),
    tool("Erase", 0, "E"),
  ]);
  fill(byId("parts"), exam.parts.map(({ name, key, values }) => {
    const verb = values.some((value) => present.has(value)) ? "Drop" : "Restore";
    return button(`${verb} ${name}`, () => toggle(name), { key: key.toUpperCase(), disabled: locked });
  }));
  fill(byId("layers"), Object.entries(LAYERS).map(([key, layer]) =>
    button(layer[0].toUpperCase() + layer.slice(1), () => flip(layer), { key: key.toUpperCase(), pressed: look[layer] })));
  fill(byId("key-frames"), keyFrames.map((key) =>
    button(`${key.name} · ${key.frame + 1}`, () => goToKeyFrame(key.frame), { pressed: key === here && !playing })));
  const names = new Set(Object.values(exam.automatic.key_frames).flatMap(Object.keys));
  fill(byId("pins"), (exam.frames.length > 2 ? [...names] : []).map((name) =>
    button(`Set ${name.toUpperCase()} here`, () => command({ kind: "pin", key: name, frame: view.frame }), { disabled: locked })));

  viewer.draw();
  drawCurves(byId("curves"), view);
  if (!playing) drawSlices(byId("slices"), view, go);
}

function showAll() {
  const { exam } = view, accepted = exam.state.status === "accepted";
  queue.find(({ name }) => name === exam.name).status = exam.state.status;
  showQueue(queue, exam.name, (name) => open(name));
  showFindings(exam, answer);
  byId("undo").disabled = accepted || !exam.state.edits;
  Object.assign(byId("accept"), { disabled: busy, className: accepted ? "primary accepted" : "primary" });
  byId("accept").replaceChildren(...(accepted ? ["Accepted · Reopen"] : ["Accept ", element("kbd", {}, "Ctrl+Enter")]));
  showSaved();
  showPlace();
}

// Keys

const KEYS = [
  ["↑ ↓ or wheel", "Slices", { arrowup: () => go({ slice: view.slice - 1 }), arrowdown: () => go({ slice: view.slice + 1 }) }],
  ["← →", "Frames", { arrowleft: () => go({ frame: view.frame - 1 }), arrowright: () => go({ frame: view.frame + 1 }) }],
  ["K", "The next measured frame, at its base", { k: nextKeyFrame }],
  ["Space", "Play the cine", { " ": () => play() }],
  ["N, P", "Next and previous case", { n: () => nextExam(1), p: () => nextExam(-1) }],
  ["1 to 9", "Paint a structure", {}],
  ["E, or Shift while painting", "Erase", { e: () => choose(0) }],
  ["M or Esc", "Put the brush down, and drag to move", { m: () => choose(null), escape: () => choose(null) }],
  ["[ ]", "Brush size", { "[": () => resize(view.size - 1), "]": () => resize(view.size + 1) }],
  ["Z or Ctrl+Z", "Undo", { z: undo, "ctrl+z": undo }],
  ["C, U, A", "Contours, uncertainty, the automatic contours", Object.fromEntries(Object.entries(LAYERS).map(([key, layer]) => [key, () => flip(layer)]))],
  ["+ − or Ctrl+wheel", "Zoom", { "+": () => viewer.zoom(1.25), "=": () => viewer.zoom(1.25), "-": () => viewer.zoom(0.8) }],
  ["Right drag", "Window and level", {}],
  ["0", "Reset zoom and window", { 0: () => { view.box = null; Object.assign(view.look, PLAIN_WINDOW); showPlace(); } }],
  ["Ctrl+Enter", "Accept, and open the next case", { "ctrl+enter": () => view.exam.state.status !== "accepted" && acceptOrReopen() }],
  ["?", "This list", { "?": () => byId("keys").showModal() }],
];
const ACTIONS = Object.assign({}, ...KEYS.map(([, , actions]) => actions));

document.onkeydown = (event) => {
  if (!view.exam || event.target.matches("input[type=text], dialog *")) return;
  // AltGr, which types [ and ] on many keyboards, arrives as Ctrl+Alt.
  const control = (event.ctrlKey && !event.altKey) || event.metaKey;
  const key = `${control ? "ctrl+" : ""}${event.key.toLowerCase()}`;
  const part = view.exam.parts.find((each) => each.key === key);
  const action =
    (part && (() => event.repeat || toggle(part.name))) ||
    (view.exam.structures[key - 1] && (() => choose(Number(key)))) ||
    ACTIONS[key];
  if (!action || (key === "ctrl+enter" && event.repeat) || (key === "ctrl+z" && event.shiftKey)) return;
  event.preventDefault();
  action();
};

// A clicked button gives up the focus, so that Space and Enter never press it again.
document.onclick = (event) => event.detail && event.target.closest("button")?.blur();
byId("undo").onclick = undo;
byId("play").onclick = () => play();
byId("accept").onclick = acceptOrReopen;
byId("size").oninput = ({ target }) => resize(target.value);
byId("show-keys").onclick = ACTIONS["?"];
byId("curves").onpointerdown = byId("curves").onpointermove = ({ buttons, target, offsetX }) => {
  if (buttons && view.exam) go({ frame: frameAt(target, offsetX, view.exam.frames.length) });
};
byId("keys").querySelector("table").append(
  ...KEYS.map(([keys, what]) => element("tr", {}, element("td", {}, keys), element("td", {}, what))));
addEventListener("resize", () => view.exam && showPlace());
addEventListener("pagehide", () => viewer.finishStroke());
addEventListener("beforeunload", (event) => outbox.trouble && event.preventDefault());
addEventListener("unhandledrejection", ({ reason }) => say(reason.message));

await outbox.flush();
queue = await getJson("exams");
showQueue(queue, null, (name) => open(name));
const asked = queue.find(({ name }) => `#${encodeURIComponent(name)}` === location.hash);
open((asked ?? queue.find(({ status }) => status !== "accepted") ?? queue[0]).name);
