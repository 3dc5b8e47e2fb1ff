// Setting and deleting the secrets that tools read. No value is ever shown.

import { adminPage, listing, tenantOf } from "./admin.js";
import { at, put, query as search, remove } from "./api.js";
import { exact, h } from "./dom.js";
import { button, dialog, empty, labelled, since } from "./widgets.js";

const COLUMNS = ["Secret", "For", "Set", "Action"];

const pathOf = ({ name, tenant, user }) => `${at`secrets/${name}`}?${search({ tenant, user })}`;

/** Asks for a new secret, or with a name for that secret's new value. */
function setSecret(secret, reload) {
  const known = Boolean(secret.name);
  const name = h("input", { required: true, pattern: "[A-Za-z_][A-Za-z0-9_]*", maxlength: 128, autocomplete: "off" });
  const user = h("input", { maxlength: 200, autocomplete: "off" });
  // An input would drop the line breaks of a private key.
  const value = h("textarea", { required: true, rows: 3, autocomplete: "off", spellcheck: "false" });
  const target = () => (known ? secret : { ...secret, name: name.value, user: user.value.trim() });
  dialog({
    title: known ? `Replace ${secret.name}` : "Set a secret",
    text: "It replaces any earlier value, and cannot be read back.",
    fields: [
      !known && labelled("Name", name, "As a tool declares it, such as STRIPE_KEY."),
      !known && labelled("User", user, "Only for this user's runs. Empty for the whole tenant."),
      labelled("Value", value),
    ],
    confirm: "Save",
    action: () => put(pathOf(target()), { value: value.value }).then(reload),
  });
}

function cells(secret, reload) {
  const erase = () =>
    dialog({
      title: `Delete ${secret.name}?`,
      text: "Tools no longer get this value. This cannot be undone.",
      confirm: "Delete",
      kind: "danger",
      action: () => remove(pathOf(secret)).then(reload),
    });
  const replace = () => setSecret(secret, reload);
  return [
    h("code", secret.name),
    secret.user ? ["The user ", exact(secret.user)] : "The whole tenant",
    since(secret.updated_at),
    h("div.row", button("Replace", replace), button("Delete", erase)),
  ];
}

export async function secrets({ query, signal }) {
  const tenant = tenantOf(query);
  const none = empty("shield", "No secrets", "A tool names those that it needs in ", h("code", "secrets=[...]"), ".");
  const list = await listing("secrets", { tenant }, signal, { columns: COLUMNS, cells, none });
  const action = button("Set a secret", () => setSecret({ tenant }, list.reload), { kind: "primary", glyph: "plus" });
  return adminPage("secrets", query, { about: "What tools read, and the model never sees", action }, list.node);
}
