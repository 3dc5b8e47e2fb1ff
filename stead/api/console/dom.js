// Builds elements. Every string becomes a text node, with its hidden characters shown; nothing is parsed as markup.

const HIDDEN =
  /[^\P{Cc}\n\t]|[^\P{Zs} ]|[\p{Cf}\p{Cs}\p{Co}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800\ufffc]/gu;
// What ordinary writing needs: Windows line ends, fixed spaces, and the joiners inside emoji and some scripts.
const ORDINARY = new RegExp(
  String.raw`\r(?=\n)|\p{Zs}|(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?)[\ufe0f\u200d]` +
    String.raw`|(?<=[\p{sc=Arabic}\p{sc=Devanagari}])[\u200c\u200d]`,
  "uy",
);
const PROPERTIES = new Set(["value", "checked", "selected"]);

const codeOf = (char) => `U+${char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

function reveal(text, strict) {
  const nodes = document.createDocumentFragment();
  let from = 0;
  for (const { 0: char, index } of text.matchAll(HIDDEN)) {
    ORDINARY.lastIndex = index;
    if (!strict && ORDINARY.test(text)) continue;
    const mark = Object.assign(document.createElement("span"), {
      className: "unseen",
      title: "An invisible or direction-changing character",
      textContent: codeOf(char),
    });
    nodes.append(text.slice(from, index), mark);
    from = index + char.length;
  }
  nodes.append(text.slice(from));
  return nodes;
}

/** Text in which every hidden character is shown, however ordinary. */
export const exact = (text) => reveal(text, true);

/** For where no element can go, such as an option or the page's title. */
export const spelled = (text) => text.replace(HIDDEN, (char) => `[${codeOf(char)}]`);

export const hasHidden = (text) => text.search(HIDDEN) >= 0;

/** Replaces the children. Null, undefined, false and "" are skipped, and arrays are flattened. */
export function fill(element, ...children) {
  element.replaceChildren();
  return add(element, children);
}

export function add(element, ...children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child != null && child !== false && child !== "") element.append(reveal(String(child), false));
  }
  return element;
}

function build(element, classes, rest) {
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  add(element, rest);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (PROPERTIES.has(name)) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/** `h("a.button", {href}, "Open")`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

let ids = 0;
export const newId = () => `id-${++ids}`;

/** Fills the element only when `state` has changed, so that focus and selection outlive a refresh. */
export function refill(element, state, render) {
  const drawn = JSON.stringify(state);
  if (element.drawn !== drawn) fill(element, render()).drawn = drawn;
}
