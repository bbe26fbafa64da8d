// Builds DOM elements, as in h("p.note", { title }, "text", child), and has a few small helpers.
// Text only ever becomes a text node or an attribute's value, so nothing in the user's source can become markup.

/** Spells out control characters, and those that reorder text. @param {string} text */
export function visible(text) {
  return text.replace(/[^\P{Cc}\t\n]|\p{Bidi_Control}/gu, (character) => {
    const code = character.charCodeAt(0);
    return code < 32 ? String.fromCharCode(0x2400 + code) : `\\u{${code.toString(16)}}`;
  });
}

/** Flattens lists, and skips false, null and "", so that `test && h(...)` can be a child. @param {Element} element
 * @param {Child} child */
function append(element, child) {
  if (Array.isArray(child)) for (const nested of child) append(element, nested);
  else if (child instanceof Node) element.append(child);
  else if (child || child === 0) element.append(visible(String(child)));
}

/** An attribute that is a function, such as `onclick`, becomes a listener.
 * @template {Element} E @param {E} element @param {Attributes} attributes @param {Child} children */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value || value === 0 || value === "") element.setAttribute(name, visible(String(value)));
  }
  append(element, children);
  return element;
}

/** An HTML element. `tag` may have classes, as in "p.note".
 * @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  return filled(document.createElement(name), { class: classes.join(" ") || null, ...attributes }, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  return filled(element, { class: classes.join(" ") || null, ...attributes }, children);
}

/** @param {Element} element @param {Child[]} children */
export function replace(element, ...children) {
  element.replaceChildren();
  append(element, children);
}

/** A number with its thousands separated. @param {number} number */
export const figure = (number) => number.toLocaleString("en");

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;

/** The whole numbers from `first` to `last`. @param {number} first @param {number} last */
export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, offset) => first + offset);

/** @param {Child[]} items @param {string} separator */
export const joined = (items, separator) => items.map((item, position) => [position > 0 && separator, item]);

/** @template K, V @param {Map<K, V[]>} map @param {K} key @param {V} value */
export function addTo(map, key, value) {
  const known = map.get(key);
  if (known) known.push(value);
  else map.set(key, [value]);
}
