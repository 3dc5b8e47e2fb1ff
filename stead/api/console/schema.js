// Reads as much of a JSON Schema as a form needs. The server does the validating.

import { entries, object, typeOf } from "./json.js";

function follow(schema, root, hops = 0) {
  if (typeOf(schema) !== "object" || hops > 20) return {};
  const { $ref, allOf, ...rest } = schema;
  if (allOf?.length === 1) return { ...follow(allOf[0], root, hops + 1), ...rest };
  if (typeof $ref !== "string" || !$ref.startsWith("#")) return schema;
  const parts = $ref
    .split("/")
    .slice(1)
    .map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"));
  return {
    ...follow(
      parts.reduce((found, part) => found?.[part], root),
      root,
      hops + 1,
    ),
    ...rest,
  };
}

/** The schema with references followed and null set aside, the `types` and `kinds` that it allows, and its `root`. */
export function shapeOf(schema, root) {
  if (schema?.$id) root = schema;
  const own = follow(schema, root);
  const branches = (own.anyOf ?? own.oneOf ?? [own]).map((branch) => follow(branch, root));
  const all = branches.flatMap((branch) => branch.type ?? "any");
  const real = branches.filter((branch) => branch.type !== "null");
  const types = [
    ...new Set(all.filter((type) => type !== "null").map((type) => (type === "integer" ? "number" : type))),
  ];
  const kinds = real.length > 1 && real.every((branch) => branch.properties) ? real : [];
  return { ...(real.length === 1 ? real[0] : {}), ...own, types, kinds, nullable: all.includes("null"), root };
}

/** Which of a union's objects a value is. It is -1 unless exactly one fits, since a guess could mislead. */
export function kindOf({ kinds, root }, value) {
  if (typeOf(value) !== "object") return -1;
  const allows = (schema, item) => {
    const shape = shapeOf(schema, root);
    return "const" in shape ? shape.const === item : (shape.enum?.includes(item) ?? true);
  };
  const fits = kinds.map(
    ({ properties, required }) =>
      (!Array.isArray(required) || required.every((name) => name in value)) &&
      entries(value).every(([name, item]) => name in properties && allows(properties[name], item)),
  );
  return fits.indexOf(true) === fits.lastIndexOf(true) ? fits.indexOf(true) : -1;
}

/** `shapeOf`, narrowed to the one of a union's objects that the value is. */
export function shapeFor(schema, root, value) {
  const shape = shapeOf(schema, root);
  return shape.kinds.length ? shapeOf(shape.kinds[kindOf(shape, value)], shape.root) : shape;
}

/** The schema of a list's item or of an object's member. */
export const memberOf = (shape, key) =>
  typeof key === "number"
    ? (shape.prefixItems?.[key] ?? shape.items)
    : (shape.properties?.[key] ?? shape.additionalProperties);

export const defaultsOf = ({ properties = {} }) =>
  object(entries(properties).flatMap(([name, each]) => (each?.default === undefined ? [] : [[name, each.default]])));

/** The value as the tool gets it, with the defaults of every object inside. */
export function withDefaults(value, schema, root) {
  const shape = shapeFor(schema, root, value);
  const inner = (key, item) => withDefaults(item, memberOf(shape, key), shape.root);
  if (typeOf(value) === "array") return value.map((item, place) => inner(place, item));
  if (typeOf(value) !== "object") return value;
  const missing = entries(defaultsOf(shape)).filter(([name]) => !(name in value));
  return object([...entries(value).map(([name, item]) => [name, inner(name, item)]), ...missing]);
}

/** Which control fits. One that could not hold the present value gives way to JSON. */
export function controlFor(shape, value) {
  if ("const" in shape) return "fixed";
  if (shape.enum) return "choice";
  const types = [...shape.types].sort().join();
  if (value != null && !shape.types.includes(typeOf(value))) return "json";
  if (types === "number,string") return "decimal";
  if (shape.kinds.length && (value == null || kindOf(shape, value) >= 0)) return "union";
  if (types === "object") return shape.properties ? "object" : "json";
  if (types === "array") return shape.prefixItems || typeOf(shape.items) === "object" ? "array" : "json";
  return ["string", "number", "boolean"].includes(types) ? types : "json";
}
