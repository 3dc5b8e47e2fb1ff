// The API's reference, drawn from its OpenAPI document.

import { fill, h } from "./dom.js";
import { words } from "./format.js";
import { badge, empty, heading, table } from "./widgets.js";

const TONES = { get: "busy", post: "good", put: "warn", delete: "bad" };

const prose = (text = "") => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

function type(schema = {}) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return h("a", { href: `#${name}`, onclick: () => (document.getElementById(name).open = true) }, name);
  }
  const choices = schema.enum?.map((each) => JSON.stringify(each)) ?? (schema.anyOf ?? schema.oneOf)?.map(type);
  if (choices) return choices.map((choice, place) => [place > 0 && " | ", choice]);
  return schema.type === "array" ? ["list of ", type(schema.items)] : (schema.format ?? schema.type ?? "any");
}

function fields(rows) {
  const cells = ({ name, note, schema = {}, description = schema.description }) => [
    [h("code", h("b", name)), h("p.hint", note)],
    h("code", type(schema)),
    [prose(description), schema.default != null && h("p.hint", `Default: ${JSON.stringify(schema.default)}`)],
  ];
  return rows.length > 0 && table(["Name", "Type", "Meaning"], rows.map(cells));
}

function operation([path, method, about]) {
  const body = (content = {}) =>
    Object.entries(content).map(([media, { schema }]) =>
      h("div", h("code", type(schema)), " ", h("span.muted", media)),
    );
  const parameters = (about.parameters ?? []).map((each) => ({
    ...each,
    note: each.in + (each.required ? ", required" : ""),
  }));
  const answers = Object.entries(about.responses).map(([code, answer]) => [
    code,
    body(answer.content),
    prose(answer.description),
  ]);
  return h(
    "details",
    h("summary", badge(method.toUpperCase(), TONES[method]), h("code", path), h("span.muted", about.summary)),
    h(
      "div.stack",
      about.description && h("p", prose(about.description)),
      fields(parameters),
      about.requestBody && h("div", h("h3", "Body"), body(about.requestBody.content)),
      table(["Status", "Body", "Meaning"], answers),
    ),
  );
}

function model([name, schema]) {
  const rows = Object.entries(schema.properties ?? {}).map(([key, each]) => ({
    name: key,
    schema: each,
    note: schema.required?.includes(key) && "required",
  }));
  return h(
    "details",
    { id: name },
    h("summary", h("code", name)),
    h("div.stack", schema.description && h("p", prose(schema.description)), fields(rows)),
  );
}

function page({ info, paths, components }) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map((each) => [path, ...each]),
  );
  const tagOf = ([, , about]) => about.tags?.[0] ?? "other";
  const section = (title, items) => h("section.stack", h("h2", title), h("div.sheet.routes", items));
  const links = [
    h("a.button.plain", { href: "openapi.json" }, "openapi.json"),
    h("a.button.plain", { href: "./" }, "Console"),
  ];
  return [
    heading(
      "API reference",
      prose(`Stead ${info.version}. Everything under \`/v1\` needs \`Authorization: Bearer KEY\`.`),
      links,
    ),
    [...new Set(operations.map(tagOf))].map((tag) =>
      section(words(tag), operations.filter((each) => tagOf(each) === tag).map(operation)),
    ),
    section("Types", Object.entries(components.schemas).map(model)),
  ];
}

const content = await fetch("openapi.json")
  .then((response) => response.json())
  .then(page, (error) => empty("warning", "The reference did not load", error.message));
fill(document.body, h("main", h("div.page.narrow", content)));
