// JSON that survives a round trip. JSON.parse rounds 9007199254740993, turns 1.0 into 1, and reorders numeric keys.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[-\d][-+.\deE]*|true|false|null|[[\]{}]/g;
const order = new WeakMap();

export const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;

/** A number that JavaScript would spell otherwise. It still counts in arithmetic. */
class Digits {
  constructor(source) {
    this.source = source;
  }
  valueOf() {
    return Number(this.source);
  }
  toString() {
    return this.source;
  }
}

export const number = (source) => (String(Number(source)) === source ? Number(source) : new Digits(source));

export function typeOf(value) {
  if (value === null) return "null";
  return value instanceof Digits ? "number" : Array.isArray(value) ? "array" : typeof value;
}

/** It has no prototype, so "__proto__" and "constructor" are keys like any other. */
export function object(pairs) {
  const made = Object.create(null);
  for (const [key, value] of pairs) made[key] = value;
  order.set(made, [...new Set(pairs.map(([key]) => key))]);
  return made;
}

export const entries = (value) => (order.get(value) ?? Object.keys(value)).map((key) => [key, value[key]]);

export function parse(text) {
  JSON.parse(text); // Throws for what is not JSON, so the reading below can skip the punctuation.
  const tokens = text.matchAll(TOKEN);
  const next = () => tokens.next().value[0];
  const read = (token) => {
    const items = [];
    if (token === "[") {
      while ((token = next()) !== "]") items.push(read(token));
      return items;
    }
    if (token === "{") {
      while ((token = next()) !== "}") items.push([JSON.parse(token), read(next())]);
      return object(items);
    }
    return NUMBER.test(token) ? number(token) : JSON.parse(token);
  };
  return read(next());
}

export function stringify(value, indent = "", depth = "") {
  const type = typeOf(value);
  if (type === "number") return String(value);
  if (type !== "array" && type !== "object") return JSON.stringify(value);
  const inner = (item) => stringify(item, indent, depth + indent);
  const member = ([key, item]) => `${JSON.stringify(key)}:${indent && " "}${inner(item)}`;
  const parts =
    type === "array"
      ? value.map(inner)
      : entries(value)
          .filter(([, item]) => item !== undefined)
          .map(member);
  const [open, close] = type === "array" ? "[]" : "{}";
  const line = indent && parts.length ? `\n${depth}` : "";
  return open + parts.map((part) => (line && line + indent) + part).join(",") + line + close;
}
