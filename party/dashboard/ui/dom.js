// Builds elements. A string only ever becomes a text node or an attribute's value, never markup.

/** The marks that reorder the text around them, which could make a name read as another. */
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

const spelledOut = (text) =>
  text.replace(REORDERING, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);

const isPresent = (value) => value !== null && value !== undefined && value !== false;

/** Replaces the children of `element`. Lists are flattened, and null and false are left out. */
export function fill(element, ...children) {
  const node = (child) => (child instanceof Node ? child : spelledOut(String(child)));
  element.replaceChildren(...children.flat(Infinity).filter(isPresent).map(node));
  return element;
}

function build(element, classes, children) {
  const hasAttributes = children[0]?.constructor === Object;
  if (classes.length > 0) element.classList.add(...classes);
  for (const [name, value] of Object.entries(hasAttributes ? children.shift() : {})) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach((it) => element.style.setProperty(...it));
    else if (name === "class") element.classList.add(value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Such as `h("a.button", { href }, "Open")`. The attributes are optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

/** An element with a method `show(value)`, which draws it again only if the value has changed. */
export function slot(draw, selector = "div.stack") {
  const element = h(selector);
  let shown = null;
  element.show = (value) => {
    const next = JSON.stringify(value, (_, it) => (typeof it === "bigint" ? `${it}` : it));
    if (next !== shown) fill(element, draw(value));
    shown = next;
    return element;
  };
  return element;
}
