// What starts runs by itself: schedules, and the deliveries of inbound webhooks.

import { at, can, get, poll, post, remove, session } from "./api.js";
import { add, exact, fill, h } from "./dom.js";
import { clip, count, moment, words } from "./format.js";
import {
  button,
  callout,
  dialog,
  empty,
  facts,
  filters,
  heading,
  labelled,
  more,
  panel,
  runLink,
  select,
  since,
  table,
  tableRow,
} from "./widgets.js";

const TONES = { pending: "busy", waiting: "warn", handled: "good", failed: "bad" };
const COLUMNS = ["Delivery", "Webhook", "Status", "Run", "Received"];
const BODY_SHOWN = 20000;

const linkTo = (runId) => runId && (can("submit", "review") ? runLink(runId) : h("code", runId));
const state = ({ status }) => h(`span.badge.dotted.${TONES[status] ?? "plain"}`, words(status));
const tenantOf = ({ tenant }) => session.caller.operator && h("p.hint", `Tenant ${tenant}`);

function scheduleCells(schedule) {
  const runNow = () =>
    dialog({
      title: `Run ${schedule.name} now?`,
      text: "If its last run is still live, that one opens instead.",
      fields: h("blockquote.text", exact(clip(schedule.goal, 1000))),
      confirm: "Run now",
      action: async () => {
        const run = await post(at`schedules/${schedule.agent}/${schedule.name}/trigger`);
        location.hash = at`#/runs/${run.id}`;
      },
    });
  const [next, ...later] = schedule.next_times;
  return [
    [h("b", `${schedule.agent} / ${schedule.name}`), h("p.hint.clamp", exact(schedule.goal)), tenantOf(schedule)],
    [h("code", schedule.cron), h("p.hint", schedule.timezone)],
    schedule.paused
      ? h("span.badge.warn", "Paused in Temporal")
      : [next ? moment(next) : "Never again", later.slice(0, 2).map((time) => h("p.hint", moment(time)))],
    [linkTo(schedule.last_run_id) || "None yet", schedule.problem && h("p.hint", exact(schedule.problem))],
    can("submit") && button("Run now", runNow),
  ];
}

export async function schedules({ signal }) {
  const { items } = await get("schedules", {}, signal);
  const names = ["Schedule", "When", "Next, in your time", "Last run", "Action"];
  return h(
    "div.page",
    heading("Schedules", "Runs that start by the clock"),
    items.length
      ? h("div.sheet", table(names, items.map(scheduleCells)))
      : empty("clock", "No schedules", "Give an agent ", h("code", "triggers=[Schedule(...)]"), ", and deploy it."),
  );
}

const deliveryCells = (each) => [
  [h("a", { href: at`#/deliveries/${each.id}` }, h("code", exact(clip(each.event_id, 36)))), tenantOf(each)],
  `${each.agent} / ${each.inbound}`,
  [state(each), each.error && h("p.hint.clamp", exact(each.error))],
  linkTo(each.run_id) || "–",
  since(each.created_at),
];

export async function deliveries({ query, signal }) {
  const search = (cursor) => get("deliveries", { ...query, cursor, limit: 50 }, signal);
  const typed = (name, label) => labelled(label, h("input", { name, value: query[name] }));
  const statuses = [["", "Any"], ...Object.keys(TONES).map((status) => [status, words(status)])];
  const bar = filters(
    "deliveries",
    typed("agent", "Agent"),
    typed("inbound", "Webhook"),
    labelled("Status", select(statuses, query.status, { name: "status" })),
  );
  const first = await search();
  const list = table(COLUMNS, first.items.map(deliveryCells));
  const further = async (cursor) => {
    const next = await search(cursor);
    add(
      list.tBodies[0],
      next.items.map((each) => tableRow(COLUMNS, deliveryCells(each))),
    );
    return next.next;
  };
  return h(
    "div.page",
    heading("Deliveries", "What inbound webhooks have received"),
    bar,
    first.items.length
      ? [h("div.sheet", list), more(first.next, further)]
      : empty("inbox", "No deliveries here", "They are listed for 7 days, and for 30 if they fail."),
  );
}

export async function delivery({ id, signal }) {
  const node = h("div.page.narrow", { tabindex: -1 });
  let status;
  const load = async () => draw(await get(at`deliveries/${id}`, {}, signal));
  const retry = () =>
    dialog({
      title: "Retry this delivery?",
      text: "It goes to the handler that is deployed now.",
      confirm: "Retry",
      action: () => post(at`deliveries/${id}/retry`).then(load),
      after: node,
    });
  const erase = () =>
    dialog({
      title: "Erase this delivery's content?",
      text: "It can then no longer be handled. Its run keeps its own content. This cannot be undone.",
      confirm: "Erase",
      kind: "danger",
      action: () => remove(at`deliveries/${id}`).then(load),
      after: node,
    });

  function draw(shown) {
    status = shown.status;
    const headers = Object.entries(shown.headers ?? {}).map(([name, value]) => `${name}: ${value}`);
    const actions = !shown.erased && [shown.status === "failed" && button("Retry", retry), button("Erase", erase)];
    return fill(
      node,
      heading("Delivery", `To ${shown.agent} / ${shown.inbound}`, actions),
      shown.error && callout("warn", "warning", exact(shown.error)),
      panel(
        "What became of it",
        facts(
          ["Status", state(shown)],
          ["Run", linkTo(shown.run_id)],
          ["Event id", h("code", exact(shown.event_id))],
          ["Received", moment(shown.created_at)],
          ["Handler calls", count(shown.attempts)],
        ),
      ),
      shown.erased
        ? callout("warn", "info", "Its content has been erased.")
        : [
            panel("Body", h("p.text", h("code", exact(clip(shown.body, BODY_SHOWN))))),
            panel("Headers", h("p.text", h("code", exact(headers.join("\n"))))),
          ],
    );
  }
  poll(2, signal, () => ["pending", "waiting"].includes(status) && load());
  return load();
}
