// Building and updating elements. Strings only ever become text nodes, so no name can turn into markup.

/** Make an element from a selector such as "p.muted". Attributes and children that are false are skipped. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (isPresent(value)) setAttribute(element, name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** Make a menu. `choices` maps each value to its label. */
export function select(choices, chosen, attributes = {}) {
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, Object.entries(choices).map(option));
}

export const cardHead = (title, ...tools) => h("div.card-head", {}, h("h2", {}, title), ...tools);

/** Patch the content of `parent` to match `children`, in place, so that focus and selections survive. */
export function update(parent, ...children) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  patchChildren(parent, [...h("div", {}, ...children).childNodes]);
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // moving a row drops focus
}

/** Reuse the child with the same `data-key`, or without a key the child at the same index. */
function patchChildren(parent, wanted) {
  const keyed = new Map([...parent.children].map((child) => [keyOf(child), child]));
  wanted.forEach((fresh, index) => {
    const here = parent.childNodes[index] ?? null;
    const old = keyOf(fresh) === undefined ? here : keyed.get(keyOf(fresh));
    const reusable = old?.nodeName === fresh.nodeName && keyOf(old) === keyOf(fresh);
    const node = reusable ? patch(old, fresh) : fresh;
    if (node !== here) parent.insertBefore(node, here);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  old.onclick = fresh.onclick;
  patchChildren(old, [...fresh.childNodes]);
  return old;
}

function setAttribute(element, name, value) {
  // The Content-Security-Policy refuses a style attribute, but allows setting `style.cssText`.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

const keyOf = (node) => node.dataset?.key;
const isPresent = (value) => value !== false && value !== null && value !== undefined;
