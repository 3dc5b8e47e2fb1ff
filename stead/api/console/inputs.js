// The controls for single values. Each returns its element and a function that reads it, or throws.

import { h, spelled } from "./dom.js";
import { NUMBER, number, parse, stringify } from "./json.js";
import { select } from "./widgets.js";

const rows = (text) => Math.min(12, text.split("\n").length + Math.floor(text.length / 80));

function string(shape, value) {
  const text = value ?? "";
  const node = h("textarea", { value: text, rows: rows(text), spellcheck: "false" });
  node.addEventListener("input", () => (node.rows = rows(node.value))); // A stray line end must show.
  // A textarea turns every line end into \n. Lines that are still there keep their own, and new ones follow the first.
  const ends = text.match(/\r\n|\r|\n/g) ?? [];
  const read = () => {
    const old = text.split(/\r\n|\r|\n/).map((line, place) => [line, ends[place]]);
    const endOf = (line) => {
      const place = old.findIndex(([each]) => each === line);
      return (place >= 0 && old.splice(place, 1)[0][1]) || (ends[0] ?? "\n");
    };
    return node.value
      .split("\n")
      .map((line, place, all) => (place < all.length - 1 ? line + endOf(line) : line))
      .join("");
  };
  return [node, read];
}

const line = (value) => h("input", { value: String(value ?? ""), autocomplete: "off", spellcheck: "false" });

function numeric(shape, value) {
  const node = line(value);
  const read = () => {
    if (!NUMBER.test(node.value.trim())) throw new Error("must be a number, such as 12 or 12.5");
    return number(node.value.trim());
  };
  return [node, read];
}

/** A number or a string, as a Decimal is. Digits that a float would lose go as a string. */
function decimal(shape, value) {
  if (typeof value === "string" && !NUMBER.test(value)) return string(shape, value);
  const node = line(value);
  const read = () => {
    const text = node.value.trim();
    const fits = NUMBER.test(text) && (typeof number(text) === "number" || /^-?\d+$|e/i.test(text));
    return fits && typeof value !== "string" ? number(text) : text;
  };
  return [node, read];
}

function choice(shape, value) {
  const options = shape.enum ?? [true, false];
  const labels = options.map((each, place) => [
    String(place),
    typeof each === "string" ? spelled(each) : stringify(each),
  ]);
  const chosen = options.findIndex((each) => stringify(each) === stringify(value));
  const node = select(
    chosen < 0 ? [["", shape.default == null ? "Choose…" : `Default: ${stringify(shape.default)}`], ...labels] : labels,
    String(chosen),
  );
  const read = () => {
    if (!node.value) throw new Error("needs a choice");
    return options[node.value];
  };
  return [node, read];
}

function json(shape, value) {
  const text = value === undefined ? "" : stringify(value, "  ");
  const node = h("textarea.mono", { value: text, rows: rows(text), spellcheck: "false", placeholder: "JSON" });
  const read = () => {
    try {
      return parse(node.value);
    } catch (error) {
      throw new Error(`is not JSON (${error.message})`);
    }
  };
  return [node, read];
}

const fixed = (shape) => [h("input", { value: spelled(stringify(shape.const)), readonly: true }), () => shape.const];

export const INPUTS = { string, number: numeric, decimal, choice, boolean: choice, json, fixed };
