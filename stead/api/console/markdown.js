// An agent's answer. Lists, emphasis and code are drawn from text nodes; a link or an image stays as it was written.

import { fill, h } from "./dom.js";

const SPAN =
  /`([^`\n]{1,500})`|(?<![\p{L}\p{N}*_\\/])(\*{1,3}|_{1,2})(?![\s*_])([^\n]{1,500}?)(?<![\s*\\])\2(?![\p{L}\p{N}*_@])/gu;
const EMPHASIS = [
  null,
  (inside) => h("em", inside),
  (inside) => h("strong", inside),
  (inside) => h("strong", h("em", inside)),
];
const ITEM = /^( {0,12})(?:[-*+]|(\d{1,9})[.)]) +(\S.*)/s;
const HEADING = /^#{1,6} +(\S.*)/s;
const FENCE = /^ {0,12}```[\w+-]{0,30}\s*$/;

/** A line's emphasis and code. */
export function spans(text) {
  const nodes = [];
  let from = 0;
  for (const { 0: whole, 1: code, 2: mark, 3: inside, index } of text.matchAll(SPAN)) {
    nodes.push(text.slice(from, index), code ? h("code", code) : EMPHASIS[mark.length](spans(inside)));
    from = index + whole.length;
  }
  return [...nodes, text.slice(from)];
}

/** Adds an item to the list at its indent. `lists` holds the open ones, outermost first. */
function addItem(root, lists, [, { length: indent }, number, text]) {
  const tag = number ? "ol" : "ul";
  const isClosed = (list) => list.indent > indent || (list.indent === indent && list.node.localName !== tag);
  while (lists.length && isClosed(lists.at(-1))) lists.pop();
  if (lists.at(-1)?.indent !== indent) {
    const node = h(tag);
    (lists.at(-1)?.node.lastChild ?? root).append(node);
    lists.push({ indent, node });
  }
  lists.at(-1).node.append(h("li", { value: number }, spans(text))); // Each keeps the number that was written.
}

function blocks(text) {
  const root = h("div.markdown");
  let lists = [];
  let paragraph, code;
  for (const line of text.split(/\r?\n/)) {
    const before = paragraph;
    paragraph = null;
    if (FENCE.test(line)) {
      code = code ? null : root.appendChild(h("pre"));
      lists = [];
    } else if (code) code.append(h("span", `${line}\n`));
    else if (ITEM.test(line)) addItem(root, lists, line.match(ITEM));
    else if (line.trim()) {
      lists = [];
      const [, title] = line.match(HEADING) ?? [];
      if (title) root.append(h("p.text", h("strong", spans(title))));
      else {
        paragraph = before ?? root.appendChild(h("p.text"));
        paragraph.append(h("span", before && "\n", spans(line)));
      }
    }
  }
  return root;
}

function isJson(text) {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** Where drawing has taken marks away, a button shows the text as it was written. */
export function markdown(text) {
  const drawn = !isJson(text) && blocks(text);
  const written = h("p.text", text);
  if (!drawn || !drawn.querySelector("em, strong, code, pre, li")) return written;
  const body = h("div", drawn);
  const onclick = () => {
    const plain = drawn.parentNode === body;
    fill(body, plain ? written : drawn);
    toggle.ariaPressed = String(plain);
  };
  const toggle = h("button.button.link.as-written", { type: "button", "aria-pressed": "false", onclick }, "As written");
  return [body, toggle];
}

/** What one side of a conversation said. Only the agent's words are drawn. */
export const speech = ({ role, text }) => (role === "user" ? h("p.text", text) : markdown(text));
