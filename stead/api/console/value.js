// A JSON value, exactly: strings in quotes, numbers with every digit, hidden characters shown.

import { exact, h } from "./dom.js";
import { clip, plural } from "./format.js";
import { entries, parse, stringify, typeOf } from "./json.js";
import { defaultsOf, memberOf, shapeFor, withDefaults } from "./schema.js";
import { badge } from "./widgets.js";

const DEEPEST = 4;

/** Long text scrolls, and says how much there is, so that nothing hides below the edge. */
export function bounded(node, text, most = 1000) {
  if (text.length <= most && text.split("\n").length <= 16) return node;
  const size = `${plural(text.split("\n").length, "line")}, ${plural(text.length, "character")}`;
  return [h("div.scroll", { tabindex: 0, role: "group", "aria-label": size }, node), h("p.hint", size)];
}

/** A tool's result, indented if it is JSON. */
export function result(text) {
  try {
    if (/^[[{]/.test(text)) text = stringify(parse(text), "  ");
  } catch {
    // It is not JSON, or was cut short.
  }
  return bounded(h("pre", text), text);
}

/** A diff's lines are coloured. */
export function preview(text) {
  if (!/^@@ .* @@/m.test(text)) return bounded(h("p.text", exact(text)), text);
  const kind = (line) => ({ "+": ".added", "-": ".removed" })[line[0]] ?? "";
  return bounded(
    h(
      "pre",
      text.split("\n").map((line) => h(`span.line${kind(line)}`, exact(`${line}\n`))),
    ),
    text,
  );
}

const isReference = (item) => typeOf(item) === "object" && "$step" in item;

/** In a plan, a value that an earlier step will give. */
const reference = ({ $step: step, path }) =>
  h("i.reference-to", path ? [h("code", exact(path)), " in the"] : "The", ` result of step ${step}`);

/** `marked` lists the paths of untrusted values, and `defaults` what the call runs with besides. Inside an
 * argument, the defaults are those of `schema`. With `planned`, a value may refer to an earlier step's result. */
export function value(item, { marked = [], defaults, schema, root = schema, path = "", depth = 0, planned } = {}) {
  if (planned && isReference(item)) return reference(item);
  const type = typeOf(item);
  const shape = shapeFor(schema, root, item);
  defaults ??= type === "object" ? defaultsOf(shape) : {};
  const mark = marked.includes(path) && badge("Only in untrusted content", "warn");
  if (type === "string") return [bounded(h("bdi.literal.string", exact(item)), item), mark];
  const members = type === "array" ? [...item.entries()] : type === "object" ? entries(item) : [];
  const extra = entries(defaults).filter(([key]) => !members.some(([given]) => given === key));
  if (!members.length && !extra.length) return [h("span.literal.bare", stringify(item)), mark];
  if (depth >= DEEPEST) {
    const inside = marked.some((each) => each.startsWith(path)) && badge("Partly from untrusted content", "warn");
    const [given, whole] = [item, withDefaults(item, schema, root)].map((each) => stringify(each, "  "));
    return [h("pre", exact(whole)), whole !== given && badge("With defaults"), inside];
  }
  const row = ([key, member], note) => {
    const inner = type === "array" ? `${path}[${key}]` : path ? `${path}.${key}` : key;
    const name = h("dt", h("bdi", exact(type === "array" ? `[${key}]` : key)));
    const options = { marked, schema: memberOf(shape, key), root: shape.root, path: inner, depth: depth + 1, planned };
    return h("div", name, h("dd", value(member, options), note));
  };
  return h(
    "dl.value",
    members.map((member) => row(member)),
    extra.map((member) => row(member, badge("Default"))),
  );
}

export function callText(tool, args) {
  const shown = typeOf(args) === "object" ? entries(args).map(([key, item]) => `${key}=${stringify(item)}`) : [];
  return `${tool}(${clip(shown.join(", "), 300)})`;
}

/** A call on one line. */
export const signature = (tool, args) => h("code.signature", h("b", exact(tool)), exact(callText("", args)));
