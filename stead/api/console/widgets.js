// Small parts that pages share.

import { at } from "./api.js";
import { fill, h, newId, spelled } from "./dom.js";
import { ago, moment, words } from "./format.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["resolved", "done"],
  busy: ["running", "pending"],
  warn: ["waiting", "accepted", "partial", "unknown", "write"],
  bad: ["escalated", "failed", "irreversible"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const status = (word) => h(`span.badge.dotted.${toneOf(word)}`, words(word));
export const runLink = (id, text = h("code", id)) => h("a", { href: at`#/runs/${id}` }, text);
export const since = (time) => h("time", { datetime: time, title: moment(time), "data-ago": true }, ago(time));

export function button(label, onclick, { kind = "plain", glyph, ...attributes } = {}) {
  return h(`button.button.${kind}`, { type: "button", onclick, ...attributes }, glyph && icon(glyph), label);
}

export const submit = (label, kind = "primary") => button(label, null, { kind, type: "submit" });

export function heading(title, subtitle, ...actions) {
  document.title = `${title} · Stead`;
  return h("header.heading", h("div", h("h1", title), subtitle && h("p", subtitle)), h("div.row", actions));
}

export const panel = (title, ...content) => h("section.panel", h("h2", title), content);
export const empty = (glyph, title, ...text) => h("div.empty", icon(glyph), h("h2", title), h("p", text));
export const callout = (tone, glyph, ...content) => h(`div.callout.${tone}`, icon(glyph), h("div", content));

/** Pairs of name and content. One without content is left out. */
export const facts = (...pairs) =>
  h(
    "dl.facts",
    pairs.map(([name, content]) => content && h("div", h("dt", name), h("dd", content))),
  );

export function labelled(label, control, hint) {
  control.id ||= newId();
  const note = hint && h("p.hint", { id: newId() }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h("div.field", h("label", { for: control.id }, label), control, note);
}

export const checkbox = (label, control) => h("label.check", control, h("span", label));

/** `options` are pairs of value and label. */
export function select(options, value, attributes = {}) {
  const nodes = options.map(([each, label]) => h("option", { value: each, selected: each === value }, spelled(label)));
  return h("select", attributes, nodes);
}

/** On a narrow screen each row becomes a card, whose cells take their names from `data-name`. */
export const tableRow = (names, cells) =>
  h(
    "tr",
    cells.map((cell, place) => h("td", { "data-name": names[place] }, h("div", cell))),
  );

export function table(names, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      names.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  return h(
    "table",
    head,
    h(
      "tbody",
      rows.map((cells) => tableRow(names, cells)),
    ),
  );
}

/** A form that sends once at a time, and shows why it failed. */
export function form(action, ...content) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (node.ariaBusy === "true") return;
    node.ariaBusy = "true";
    fill(problem);
    try {
      await action();
    } catch (error) {
      fill(problem, error.message);
    } finally {
      node.ariaBusy = "false";
    }
  };
  const node = h("form.stack", { onsubmit }, content.slice(0, -1), problem, content.at(-1));
  return node;
}

/** Asks before `action`, and stays open if that fails. `after` gets the focus when it closes. */
export function dialog({ title, text, fields, confirm, kind, action, after }) {
  const name = h("h2", { id: newId() }, title);
  const buttons = h(
    "div.row.end",
    button("Back", () => node.close()),
    submit(confirm, kind),
  );
  const body = form(() => action().then(() => node.close()), name, h("p.muted", text), fields, buttons);
  const onclose = () => {
    node.remove();
    after?.focus();
  };
  const node = h("dialog", { "aria-labelledby": name.id, onclose }, body);
  document.body.append(node);
  node.showModal();
}

/** Filters that live in the address, so that a search can be linked to. */
export function filters(page, ...fields) {
  const apply = (event) => {
    event.preventDefault();
    const typed = [...new FormData(node)].map(([name, value]) => [name, value.trim()]);
    const chosen = new URLSearchParams(typed.filter(([, value]) => value));
    const hash = `#/${page}?${chosen}`;
    if (hash === location.hash)
      dispatchEvent(new Event("hashchange")); // The same search, afresh.
    else location.hash = hash;
  };
  const node = h("form.filters", { role: "search", onsubmit: apply }, fields, submit("Apply", "plain"));
  return node;
}

/** A button that fetches the next page, for as long as there is one. */
export function more(cursor, load) {
  const next = async () => {
    cursor = await load(cursor);
    node.hidden = !cursor;
  };
  const node = form(next, h("div.row.middle", submit("Show more", "plain")));
  node.hidden = !cursor;
  return node;
}
