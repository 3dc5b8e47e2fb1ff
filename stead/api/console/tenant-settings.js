// A tenant's limits and its retention.

import { adminPage, tenantOf } from "./admin.js";
import { at, get, put, session } from "./api.js";
import { fill, h } from "./dom.js";
import { dialog, form, labelled, submit } from "./widgets.js";

const AMOUNT = { min: 0, step: "any" };
const WHOLE = { min: 1, step: 1 };

// Each setting's label, hint and bounds.
const LIMITS = {
  usd_per_day: ["Dollars a day", "For the whole tenant. Days are UTC.", AMOUNT],
  usd_per_user_per_day: ["Dollars a day for each user", "For runs that name a user.", AMOUNT],
  requests_per_minute: ["Requests a minute", "For each key and each person.", WHOLE],
  active_runs: ["Active runs", "Runs at work at once. Those that wait do not count.", WHOLE],
};
const RETENTION = {
  days: ["Days to keep a run", "From when it ends. Empty keeps runs for good.", { ...AMOUNT, max: 36500 }],
  resolved_sample: ["Share of resolved runs kept that long", "From 0 to 1.", { ...AMOUNT, max: 1, required: true }],
  unsampled_days: [
    "Days to keep the other resolved runs",
    "Applies only if the share is below 1.",
    { ...AMOUNT, max: 36500, required: true },
  ],
};

/** Inputs for numeric settings. `read()` gives their values, with null for an empty one. */
function numbers(settings, stored, disabled) {
  const inputs = Object.entries(settings).map(([name, [, , bounds]]) =>
    h("input", { type: "number", name, value: String(stored[name] ?? "").replace(/\.0$/, ""), disabled, ...bounds }),
  );
  const fields = inputs.map((input) => labelled(settings[input.name][0], input, settings[input.name][1]));
  const read = () => Object.fromEntries(inputs.map(({ name, value }) => [name, value === "" ? null : Number(value)]));
  return { fields, read };
}

function settingsForm(fields, saved, action) {
  const node = form(action, h("div.pair", fields), h("div.row", submit("Save"), saved));
  node.addEventListener("input", () => fill(saved));
  return h("section.panel", node);
}

export async function limits({ query, signal }) {
  const path = at`tenants/${tenantOf(query)}/limits`;
  const { operator } = session.caller;
  const { fields, read } = numbers(LIMITS, await get(path, {}, signal), !operator);
  const saved = h("span.muted", { role: "status" });
  const body = operator
    ? settingsForm(fields, saved, () => put(path, read()).then(() => fill(saved, "Saved.")))
    : h("section.panel", h("div.pair", fields), h("p.muted", "Only the operator's key changes limits."));
  return adminPage("limits", query, { about: `What the tenant ${tenantOf(query)} may use. An empty field is no limit` }, body);
}

export async function retention({ query, signal }) {
  const path = at`tenants/${tenantOf(query)}/retention`;
  const { fields, read } = numbers(RETENTION, await get(path, {}, signal));
  const saved = h("span.muted", { role: "status" });
  const save = () => put(path, read()).then(() => fill(saved, "Saved."));
  const saveOrAsk = async () => {
    const { days, resolved_sample } = read();
    if (days === null && resolved_sample === 1) return save();
    dialog({
      title: `Erase the older runs of ${tenantOf(query)}?`,
      text: "This also applies to runs that have already ended, unless they are on hold. Erasure cannot be undone.",
      confirm: "Save and erase",
      kind: "danger",
      action: save,
    });
  };
  const about = "When the content of ended runs is erased";
  return adminPage("retention", query, { about }, settingsForm(fields, saved, saveOrAsk));
}
