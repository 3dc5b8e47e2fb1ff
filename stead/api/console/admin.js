// What the admin pages share: their tabs, the tenant that they are about, and lists that reload.

import { get, query as search, session } from "./api.js";
import { add, exact, fill, h } from "./dom.js";
import { words } from "./format.js";
import { button, callout, filters, heading, labelled, more, table, tableRow } from "./widgets.js";

export const ADMIN_PAGES = ["people", "keys", "secrets", "consents", "webhooks", "limits", "retention"];

/** The operator names a tenant in the address. Everyone else has their own. */
export const tenantOf = (query) => query.tenant || session.caller.tenant;

/** A key that is limited to some agents manages only keys: the rest is about the whole tenant. */
export const adminPages = () => (session.caller.agents ? ["keys"] : ADMIN_PAGES);

export function adminPage(name, query, { about, action }, ...content) {
  const { operator } = session.caller;
  const tenant = tenantOf(query);
  const suffix = operator ? `?${search({ tenant })}` : "";
  const tabs = adminPages().map((page) =>
    h("a", { href: `#/${page}${suffix}`, "aria-current": page === name && "page" }, words(page)),
  );
  return h(
    "div.page.admin",
    heading(words(name), about, action),
    h("div.tabs", { role: "navigation", "aria-label": "Admin" }, tabs),
    operator && filters(name, labelled("Tenant", h("input", { name: "tenant", value: tenant, required: true }))),
    content,
  );
}

/** A table of a list's items, a page at a time. `cells(item, reload)` gives a row, and `none` stands for no rows. */
export async function listing(path, values, signal, { columns, cells, none }) {
  const node = h("div.stack");
  const fetchPage = (cursor) => get(path, { ...values, cursor, limit: 200 }, signal);
  const cellsOf = (item) => cells(item, reload);

  async function reload() {
    const first = await fetchPage();
    const list = table(columns, first.items.map(cellsOf));
    const further = async (cursor) => {
      const next = await fetchPage(cursor);
      add(
        list.tBodies[0],
        next.items.map((item) => tableRow(columns, cellsOf(item))),
      );
      return next.next;
    };
    fill(node, first.items.length ? [h("div.sheet", list), more(first.next, further)] : none);
  }

  await reload();
  return { node, reload };
}

/** Shows a key or a signing secret, which the server never gives again. */
export function showOnce(place, title, secret) {
  const value = h("input.mono", { readonly: true, value: secret, spellcheck: "false" });
  const hint = "Copy it now. It is shown only this once.";
  const done = button("Done", () => fill(place));
  fill(place, callout("good", "check", h("div.stack", labelled(title, value, hint), h("div.row", done))));
  value.select();
}

export const names = (list) => (list?.length ? exact(list.join(", ")) : "–");

export const typedNames = (input) =>
  input.value
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);

/** A group of checkboxes. `options` are pairs of value and label. */
export function choices(legend, options, checked) {
  const boxes = options.map(([value]) => h("input", { type: "checkbox", value, checked: checked.includes(value) }));
  const labels = options.map(([, label], place) => h("label.check", boxes[place], h("span", label)));
  const chosen = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return { node: h("fieldset.choices", h("legend", legend), labels), chosen };
}
