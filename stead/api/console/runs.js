// Finding runs.

import { can, get, poll } from "./api.js";
import { add, h, refill } from "./dom.js";
import { STATUS_OF } from "./endings.js";
import { clip, count, usd, words } from "./format.js";
import { icon } from "./icons.js";
import { empty, filters, heading, labelled, more, runLink, select, since, status, table, tableRow } from "./widgets.js";

const STATUSES = ["running", "waiting", "resolved", "escalated", "abandoned"];
const COLUMNS = ["Goal", "Status", "Agent", "Business id", "Steps", "Cost", "Started"];

const cells = (run) => [
  [h("span.clamp", runLink(run.id, clip(run.goal, 300) || undefined)), run.parent_id && h("p.hint", "Sub-agent")],
  [status(run.status), run.reason && h("p.hint", words(run.reason))],
  run.agent,
  run.business_id ? h("code", run.business_id) : h("span.muted", "–"),
  count(run.usage.steps),
  usd(run.usage.usd),
  since(run.created_at),
];

export async function runs({ query, signal }) {
  const search = (cursor) => get("runs", { ...query, cursor }, signal);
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
      page.items.map((run) => tableRow(COLUMNS, cells(run))),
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
  const draw = (page) =>
    refill(results, page, () =>
      page.items.length ? [h("div.sheet.runs", table(COLUMNS, page.items.map(cells))), more(page.next, further)] : none,
    );
  draw(first);
  const inUse = () =>
    paged || results.matches(":focus-within") || (matchMedia("(hover)").matches && results.matches(":hover"));
  poll(5, signal, async () => {
    const page = inUse() ? null : await search();
    if (page && !inUse()) draw(page);
  });
  const begin = can("submit") && h("a.button.primary", { href: "#/start" }, icon("plus"), "Start a run");
  return h("div.page", heading("Runs", "Newest first", begin), bar, results);
}
