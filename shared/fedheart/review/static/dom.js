export const byId = (id) => document.getElementById(id);

/** An element. Children that are strings stay text, whatever a case is called. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function button(content, onclick, { key, pressed, ...properties } = {}) {
  const hint = key ? [" ", element("kbd", {}, key)] : [];
  const node = element("button", { onclick, ...properties }, ...[content].flat(), ...hint);
  if (pressed !== undefined) node.setAttribute("aria-pressed", pressed);
  return node;
}

/**
 * Replace an element's children only if they would differ. The page redraws with every frame of a
 * playing cine, and a button that is replaced between press and release is never clicked.
 */
export function fill(node, children) {
  const same = (child, i) => child.isEqualNode(node.children[i]);
  if (children.length !== node.children.length || !children.every(same)) {
    node.replaceChildren(...children);
  }
}

/** A cleared canvas's context, sharp on any screen and drawn on in CSS pixels. */
export function freshContext(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
