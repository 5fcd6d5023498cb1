// Building elements, and bringing the page up to date in place. A string only ever becomes a text node.

/** `h("a.row.wide", {href}, ...children)`. Attributes and children that are false, null or undefined are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) if (isGiven(value)) set(element, name, value);
  element.append(...children.flat(Infinity).filter(isGiven));
  return element;
}

/** Makes `root` hold `children`, touching only what differs, so that focus, selection and scroll stay. */
export function update(root, ...children) {
  const focused = document.activeElement.id;
  patchChildren(root, h("div", {}, children));
  // An element that has moved has lost the focus.
  if (focused && document.activeElement === document.body) {
    document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

const isGiven = (value) => value !== false && value !== null && value !== undefined;

function set(element, name, value) {
  // The Content-Security-Policy refuses the style attribute, but not the style property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

function patch(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) return patchText(node, wanted.data);
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (node.getAttribute(name) !== value) set(node, name, value);
  patchChildren(node, wanted);
}

function patchText(node, text) {
  if (node.data === text) return;
  const selection = getSelection();
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else if (selection.isCollapsed || !selection.containsNode(node, true)) node.data = text;
}

function patchChildren(parent, wanted) {
  const present = keyed(parent);
  const coming = keyed(wanted);
  for (const [key, node] of present) if (!coming.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, fresh] of coming) {
    const node = present.get(key) ?? fresh;
    if (node !== fresh) patch(node, fresh);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A child is known by its id, or else by its kind and its place among those of that kind. */
function keyed(parent) {
  const seen = new Map();
  return new Map(
    [...parent.childNodes].map((node) => {
      const kind = `${node.nodeName}.${node.className}#${node.id}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${kind} ${seen.get(kind)}`, node];
    }),
  );
}
