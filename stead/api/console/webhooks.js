// The endpoints that are told of events, and what became of their deliveries.

import { adminPage, choices, listing, names, showOnce, tenantOf } from "./admin.js";
import { at, can, get, post, remove } from "./api.js";
import { exact, h } from "./dom.js";
import { count, moment, words } from "./format.js";
import { badge, button, dialog, empty, labelled, runLink, select, since } from "./widgets.js";

const COLUMNS = ["Endpoint", "Format", "Status", "Action"];
const EVENTS = ["review.opened", "review.reminder", "review.expired", "run.ended"];
const FORMATS = { json: "Signed JSON", slack: "A Slack message" };
const TONES = { pending: "busy", delivered: "good", failed: "bad" };

function cells(webhook, reload) {
  const erase = () =>
    dialog({
      title: "Delete this webhook?",
      text: `Nothing more is sent to ${webhook.url}, not even what is pending.`,
      confirm: "Delete",
      kind: "danger",
      action: () => remove(at`webhooks/${webhook.id}`).then(reload),
    });
  return [
    [h("a", { href: at`#/webhooks/${webhook.id}` }, exact(webhook.url)), h("p.hint", names(webhook.events))],
    FORMATS[webhook.format],
    webhook.disabled_at ? [badge("Stopped", "bad"), h("p.hint", "It answered 410 Gone.")] : badge("Active", "good"),
    button("Delete", erase),
  ];
}

function newWebhook(tenant, made) {
  const url = h("input", { type: "url", required: true, maxlength: 2000, autocomplete: "off" });
  const format = select(Object.entries(FORMATS), "json");
  const events = choices(
    "Events",
    EVENTS.map((event) => [event, event]),
    EVENTS,
  );
  const action = async () => {
    if (!events.chosen().length) throw new Error("Choose at least one event.");
    made(await post(at`webhooks?tenant=${tenant}`, { url: url.value, format: format.value, events: events.chosen() }));
  };
  const fields = [labelled("URL", url), labelled("Format", format), events.node];
  dialog({ title: "New webhook", text: `It gets the events of the tenant ${tenant}.`, fields, confirm: "Add", action });
}

export async function webhooks({ query, signal }) {
  const tenant = tenantOf(query);
  const none = empty("external", "No webhooks", "Add one to hear when a review opens or a run ends.");
  const list = await listing("webhooks", { tenant }, signal, { columns: COLUMNS, cells, none });
  const issued = h("div", { role: "status" });
  const made = (webhook) => {
    if (webhook.format === "json") showOnce(issued, "Signing secret", webhook.secret);
    list.reload().catch(() => {}); // The secret is on show, and the list is right on the next visit.
  };
  const action = button("New webhook", () => newWebhook(tenant, made), { kind: "primary", glyph: "plus" });
  return adminPage("webhooks", query, { about: "Where Stead sends its events", action }, issued, list.node);
}

const deliveryCells = (each) => [
  [h("b", each.type), h("p.hint", h("code", each.id))],
  can("submit", "review") ? runLink(each.run_id) : h("code", each.run_id),
  [
    badge(words(each.status), TONES[each.status]),
    each.error && h("p.hint.clamp", exact(each.error)),
    each.next_attempt_at && h("p.hint", `Next at ${moment(each.next_attempt_at)}`),
  ],
  count(each.attempts),
  since(each.created_at),
];

export async function webhook({ id, signal }) {
  const { tenant, url } = await get(at`webhooks/${id}`, {}, signal);
  const list = await listing(at`webhooks/${id}/deliveries`, {}, signal, {
    columns: ["Event", "Run", "Status", "Attempts", "When"],
    cells: deliveryCells,
    none: empty("external", "Nothing has been sent", "Deliveries are listed for 7 days."),
  });
  return adminPage("webhooks", { tenant }, { about: ["Deliveries to ", exact(url)] }, list.node);
}
