// Making and revoking API keys.

import { adminPage, choices, listing, names, showOnce, tenantOf, typedNames } from "./admin.js";
import { at, post, remove, session } from "./api.js";
import { exact, h } from "./dom.js";
import { moment, secondsUntil } from "./format.js";
import { badge, button, dialog, empty, labelled } from "./widgets.js";

const COLUMNS = ["Key", "Roles", "Groups", "Agents", "Status", "Action"];
const ROLES = [
  ["review", "Review: decide reviews, fork and undo"],
  ["submit", "Submit: start, steer and cancel runs"],
  ["admin", "Admin: these pages, audits and erasure"],
];

const hasExpired = (key) => key.expires_at && secondsUntil(key.expires_at) <= 0;

function state(key) {
  if (key.revoked_at) return badge("Revoked", "bad");
  if (hasExpired(key)) return badge("Expired", "warn");
  return [badge("Active", "good"), key.expires_at && h("p.hint", `Until ${moment(key.expires_at)}`)];
}

function cells(key, reload) {
  const own = key.id === session.caller.key_id;
  const revoke = () =>
    dialog({
      title: `Revoke ${key.name}?`,
      text: `It stops working at once, and this cannot be undone.${own ? " You are signed in with it." : ""}`,
      confirm: "Revoke",
      kind: "danger",
      action: () => remove(at`keys/${key.id}`).then(reload),
    });
  return [
    [h("b", exact(key.name)), h("p.hint", h("code", key.id))],
    names(key.roles),
    names(key.groups),
    key.agents ? names(key.agents) : "All",
    state(key),
    key.revoked_at || hasExpired(key) ? "–" : button("Revoke", revoke),
  ];
}

function newKey(tenant, made) {
  const own = session.caller;
  const name = h("input", { required: true, maxlength: 200, autocomplete: "off" });
  const roles = choices("Roles", ROLES, ["review"]);
  const groups = h("input", { autocomplete: "off" });
  const agents = h("input", { autocomplete: "off", value: own.agents?.join(", ") });
  const expires = h("input", { type: "datetime-local" });
  const action = async () => {
    if (!roles.chosen().length) throw new Error("Choose at least one role.");
    const only = typedNames(agents);
    const key = await post("keys", {
      tenant,
      name: name.value.trim(),
      roles: roles.chosen(),
      groups: typedNames(groups),
      agents: only.length ? only : null,
      expires_at: expires.value ? new Date(expires.value).toISOString() : own.expires_at,
    });
    made(key);
  };
  const fields = [
    labelled("Name", name, "Decisions are recorded under it."),
    roles.node,
    labelled("Groups", groups, "Groups of reviewers, such as finance, between commas."),
    labelled("Agents", agents, "Only these, between commas. Empty for all."),
    labelled("Expires", expires, `In your time. Empty for ${own.expires_at ? "when your own key does" : "never"}.`),
  ];
  dialog({ title: "New key", text: `For the tenant ${tenant}.`, fields, confirm: "Make key", action });
}

export async function keys({ query, signal }) {
  const tenant = tenantOf(query);
  const none = empty("shield", "No keys", "Make one for each app and each reviewer.");
  const list = await listing("keys", { tenant }, signal, { columns: COLUMNS, cells, none });
  const issued = h("div", { role: "status" });
  const made = (key) => {
    showOnce(issued, `Key for ${key.name}`, key.key);
    list.reload().catch(() => {}); // The key is on show, and the list is right on the next visit.
  };
  const action = button("New key", () => newKey(tenant, made), { kind: "primary", glyph: "plus" });
  const about = "For apps, and for reviewers who have no single sign-on";
  return adminPage("keys", query, { about, action }, issued, list.node);
}
