// Finding runs.

import { can, get, poll, session } from "./api.js";
import { bulkActions, periodFilter, withPeriod } from "./bulk.js";
import { add, h, refill } from "./dom.js";
import { STATUS_OF } from "./endings.js";
import { clip, count, usd, words } from "./format.js";
import { icon } from "./icons.js";
import { AWAITED } from "./run-panels.js";
import {
  button,
  empty,
  filters,
  heading,
  labelled,
  more,
  runLink,
  select,
  since,
  status,
  table,
  tableRow,
} from "./widgets.js";

const STATUSES = ["running", "waiting", "resolved", "escalated", "abandoned"];
const COLUMNS = ["Goal", "Status", "Agent", "Business id", "Steps", "Cost", "Started"];
const LIVE_COLUMNS = ["Status", "Steps", "Cost"].map((name) => COLUMNS.indexOf(name));

const columns = () => (session.caller.operator ? [...COLUMNS, "Tenant"] : COLUMNS);
const awaited = (run) =>
  [...new Set(run.waiting_for.map(({ kind }) => AWAITED[kind] ?? kind))].map((what) => h("p.hint", `Awaits ${what}`));
const parentOf = (run) => run.parent_id && h("p.hint", "Sub-agent of ", runLink(run.parent_id));

const cells = (run) => [
  [h("span.clamp", runLink(run.id, clip(run.goal, 300) || undefined)), parentOf(run)],
  [status(run.status), run.reason && h("p.hint", words(run.reason)), awaited(run)],
  [run.agent, run.gateway && h("p.hint", "Gateway")],
  run.business_id ? h("code", run.business_id) : h("span.muted", "–"),
  count(run.usage.steps),
  usd(run.usage.usd),
  since(run.created_at),
  ...(session.caller.operator ? [run.tenant] : []),
];

export async function runs({ query, signal }) {
  const search = (cursor) => get("runs", { ...withPeriod(query), cursor }, signal);
  const [first, agents] = await Promise.all([search(), get("agents", {}, signal)]);
  const choice = (name, values, label = words) => {
    const options = [...new Set([...values, query[name]])].filter(Boolean).map((each) => [each, label(each)]);
    return labelled(words(name), select([["", "Any"], ...options], query[name], { name }));
  };
  const bar = filters(
    "runs",
    labelled(
      "Business id",
      h("input", { name: "business_id", type: "search", value: query.business_id, placeholder: "Such as A-17" }),
    ),
    choice(
      "agent",
      agents.items.map((agent) => agent.name),
      String,
    ),
    choice("status", STATUSES),
    choice("reason", STATUS_OF.keys()),
    session.caller.operator &&
      labelled("Tenant", h("input", { name: "tenant", value: query.tenant, placeholder: "Any" })),
    periodFilter("Started", query),
    ["user", "conversation_id"].map(
      (name) => query[name] && labelled(words(name), h("input", { name, value: query[name] })),
    ),
  );
  const results = h("div.stack");
  let paged = false;
  const further = async (cursor) => {
    paged = true;
    const page = await search(cursor);
    add(
      results.querySelector("tbody"),
      page.items.map((run) => tableRow(columns(), cells(run))),
    );
    return page.next;
  };
  const none = Object.keys(query).length
    ? empty(
        "runs",
        "No run matches",
        "A business id must match exactly. ",
        h("a", { href: "#/runs" }, "Clear the filters"),
      )
    : empty("runs", "No runs yet", "They appear here as they are submitted.");
  const subtitle = h("span", { role: "status" });
  let shown;
  const draw = (page) => {
    shown = page;
    refill(subtitle, "current", () => "Newest first");
    refill(results, page, () =>
      page.items.length
        ? [h("div.sheet.runs", table(columns(), page.items.map(cells))), more(page.next, further)]
        : none,
    );
  };
  // No row moves under the reader. Each gets its news where it is, and the heading says if rows have come or gone.
  const drawInPlace = (page) => {
    const latest = new Map(page.items.map((run) => [run.id, run]));
    const rows = results.querySelectorAll("tbody tr");
    shown.items.forEach(({ id }, place) => {
      const run = latest.get(id);
      if (!run) return;
      const fresh = cells(run);
      for (const column of LIVE_COLUMNS) refill(rows[place].cells[column].firstChild, run, () => fresh[column]);
    });
    results.drawn = null;
    if (paged || latest.size !== shown.items.length || shown.items.some(({ id }) => !latest.has(id))) {
      const update = button("Update the list", () => dispatchEvent(new Event("hashchange")), { kind: "link" });
      refill(subtitle, "behind", () => ["This list may be out of date. ", update]);
    }
  };
  draw(first);
  const inUse = () =>
    paged || results.matches(":focus-within") || (matchMedia("(hover)").matches && results.matches(":hover"));
  poll(5, signal, async () => {
    const page = await search();
    if (inUse() && shown.items.length) drawInPlace(page);
    else draw(page);
  });
  const begin = can("submit") && h("a.button.primary", { href: "#/start" }, icon("plus"), "Start a run");
  const bulk = bulkActions(query, signal);
  return h("div.page", heading("Runs", subtitle, bulk.buttons, begin), bar, bulk.report, results);
}
