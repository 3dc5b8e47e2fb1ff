// Reads as much of a JSON Schema as a form needs. The server does the validating.

import { typeOf } from "./json.js";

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

/** The schema with references followed and null set aside, the `types` that it allows, and its `root`. */
export function shapeOf(schema, root) {
  if (schema?.$id) root = schema;
  const own = follow(schema, root);
  const branches = (own.anyOf ?? own.oneOf ?? [own]).map((branch) => follow(branch, root));
  const all = branches.flatMap((branch) => branch.type ?? "any");
  const real = branches.filter((branch) => branch.type !== "null");
  const types = [
    ...new Set(all.filter((type) => type !== "null").map((type) => (type === "integer" ? "number" : type))),
  ];
  return { ...(real.length === 1 ? real[0] : {}), ...own, types, nullable: all.includes("null"), root };
}

/** Which control fits. One that could not hold the present value gives way to JSON. */
export function controlFor(shape, value) {
  if ("const" in shape) return "fixed";
  if (shape.enum) return "choice";
  const types = [...shape.types].sort().join();
  if (value != null && !shape.types.includes(typeOf(value))) return "json";
  if (types === "number,string") return "decimal";
  if (types === "object") return shape.properties ? "object" : "json";
  if (types === "array") return shape.prefixItems || typeOf(shape.items) === "object" ? "array" : "json";
  return ["string", "number", "boolean"].includes(types) ? types : "json";
}
