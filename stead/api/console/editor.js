// A form made from a JSON Schema. A field that nobody touched gives back the very value that it was given.

import { exact, fill, h, hasHidden, newId } from "./dom.js";
import { flag } from "./field-problems.js";
import { clip } from "./format.js";
import { INPUTS } from "./inputs.js";
import { entries, object, stringify, typeOf } from "./json.js";
import { controlFor, kindOf, shapeOf } from "./schema.js";
import { button, select } from "./widgets.js";

const GROUPS = { object: members, array: items, union };
const EXAMPLES = { date: "2027-01-31", "date-time": "2027-01-31T09:30:00Z", time: "09:30:00", duration: "PT1H30M" };

/** "quantity of lines 2", as the form's labels have it, for the path lines[1].quantity. */
const inWords = (path) =>
  path
    .replace(/\[(\d+)\]/g, (_, place) => ` ${Number(place) + 1}`)
    .split(".")
    .reverse()
    .join(" of ");

/** Returns `{node, read, find}`. `read` throws an error that names the field at fault, and `find` is for `blame`. */
export const editor = (schema, value, name) => field({ schema, root: schema, value, name, path: "", required: true });

function field({ schema, root, value, name, path, required, action }) {
  const shape = shapeOf(schema, root);
  const kind = controlFor(shape, value);
  const group = kind in GROUPS;
  const id = newId();
  const was = value === undefined && !required ? "absent" : value === null && shape.nullable ? "null" : "value";
  const modes = [["value", "Set"], shape.nullable && ["null", "Null"], !required && ["absent", "Not set"]].filter(
    Boolean,
  );
  const mode = select(modes, was, { "aria-label": `Whether ${name} is set`, class: "mode", onchange: () => sync() });
  const body = h("div.body");
  const note = h("p.hint");
  const initial = was === "value" ? value : undefined;
  const fault = h("p.fault", { id: `${id}-fault` });
  let control, readControl, child, touched;

  // A group is built once it is set, so a schema that refers to itself ends.
  function sync() {
    if (!control && (!group || mode.value === "value")) {
      const make = GROUPS[kind] ?? INPUTS[kind];
      [control, readControl, child] = make(shape, kind === "json" ? initial : (initial ?? undefined), path);
      fill(body, Object.assign(control, { id }));
    }
    if (group) body.hidden = mode.value !== "value";
    else describe();
  }

  function describe() {
    control.classList.toggle("unset", mode.value !== "value");
    const changed = value !== undefined && (mode.value !== was || touched);
    const hidden = kind !== "choice" && hasHidden(control.value) && ["Holds hidden characters: ", exact(control.value)];
    const before = changed && h("span.changed", "Was ", h("code", exact(clip(stringify(value), 200))), " ");
    fill(note, before, hidden);
  }

  function read() {
    if (mode.value !== "value") return mode.value === "null" ? null : undefined;
    if (group) return readControl();
    if (!touched && was === "value" && value !== undefined) return value;
    try {
      return readControl();
    } catch (error) {
      throw new Error(`${refuse(error.message)}.`);
    }
  }

  function refuse(why) {
    const sentence = `${inWords(path || name)} ${why}`;
    if (path || !group) flag(control ?? mode, fault, `This ${why}.`);
    return sentence;
  }

  function find([key, ...rest]) {
    if (key !== undefined) return child?.(key)?.find(rest);
    if (kind === "decimal") return { refuse, expected: "must be a number, such as 12 or 12.5" };
    if (Object.hasOwn(EXAMPLES, shape.format)) return { refuse, expected: `must look like ${EXAMPLES[shape.format]}` };
    return { refuse };
  }

  sync();
  if (!group) {
    const untouched = control.value;
    if (shape.default != null && "placeholder" in control) control.placeholder = `Default: ${stringify(shape.default)}`;
    control.addEventListener("input", () => {
      touched = control.value !== untouched;
      mode.value = !touched && control.value === "" ? was : "value";
      describe();
    });
  }
  const label = h(group ? "span.label" : "label", { for: !group && id, id: `${id}-name` }, exact(name));
  const top = (path || !group) && h("div.field-top", label, modes.length > 1 && mode, action);
  const about = path && typeof shape.description === "string" && h("p.hint", shape.description);
  const example = Object.hasOwn(EXAMPLES, shape.format) && h("p.hint", `Written as in ${EXAMPLES[shape.format]}`);
  const role = group && path ? { role: "group", "aria-labelledby": label.id } : {};
  const node = h(group && path ? "div.field.group" : "div.field", role, top, about, example, body, fault, note);
  return { node, read, find };
}

function members(shape, value = object([]), path) {
  const names = new Set([...entries(value), ...entries(shape.properties)].map(([name]) => name));
  const fields = [...names].map((name) => {
    const schema = shape.properties[name] ?? shape.additionalProperties;
    const required = Array.isArray(shape.required) && shape.required.includes(name);
    return [
      name,
      field({ schema, root: shape.root, value: value[name], name, path: path ? `${path}.${name}` : name, required }),
    ];
  });
  const read = () => object(fields.map(([name, each]) => [name, each.read()]).filter(([, item]) => item !== undefined));
  return [
    h(
      "div.stack",
      fields.map(([, each]) => each.node),
    ),
    read,
    (key) => fields.find(([name]) => name === key)?.[1],
  ];
}

/** One of several objects. What was typed into each outlives a look at another. */
function union(shape, value, path) {
  const was = Math.max(0, kindOf(shape, value));
  const tagOf = (kind) => entries(kind.properties).find(([, each]) => typeof each?.const === "string")?.[1].const;
  const names = shape.kinds.map((kind, place) => [String(place), kind.title ?? tagOf(kind) ?? `Kind ${place + 1}`]);
  const forms = [];
  const body = h("div");
  const show = () => {
    const place = Number(chosen.value);
    forms[place] ??= members(shapeOf(shape.kinds[place], shape.root), place === was ? value : undefined, path);
    fill(body, forms[place][0]);
  };
  const chosen = select(names, String(was), { "aria-label": `Kind of ${path}`, onchange: show });
  show();
  return [h("div.stack", chosen, body), () => forms[chosen.value][1](), (key) => forms[chosen.value][2](key)];
}

function items(shape, value, path) {
  const fixed = shape.prefixItems ?? [];
  const fields = new Set();
  const list = h("div.stack");
  let made = 0;
  const append = (item) => {
    const place = made++;
    const name = `${path.split(".").at(-1)} ${place + 1}`;
    const drop = () => {
      fields.delete(each);
      each.node.remove();
      extend.focus();
    };
    const action = place >= fixed.length && button("Remove", drop, { kind: "quiet", "aria-label": `Remove ${name}` });
    const schema = fixed[place] ?? shape.items;
    const each = field({
      schema,
      root: shape.root,
      value: item,
      name,
      path: `${path}[${place}]`,
      required: true,
      action,
    });
    fields.add(each);
    list.append(each.node);
    return each.node;
  };
  const extend = button(`Add to ${path}`, () => append().querySelector("input, textarea, select:not(.mode)")?.focus(), {
    glyph: "plus",
  });
  for (let place = 0; place < (value ?? fixed).length; place++) append(value?.[place]);
  const open = typeOf(shape.items) === "object";
  const read = () => [...fields].map((each) => each.read());
  return [h("div.stack", list, open && h("div.row", extend)), read, (place) => [...fields][place]];
}
