// The ledger: every write, across runs.

import { listing, names } from "./admin.js";
import { query as search } from "./api.js";
import { periodFilter, withPeriod } from "./bulk.js";
import { exact, h } from "./dom.js";
import { clip, words } from "./format.js";
import { icon } from "./icons.js";
import { stringify } from "./json.js";
import { empty, filters, heading, labelled, runLink, select, since, status } from "./widgets.js";

const OUTCOMES = ["pending", "accepted", "done", "partial", "failed", "unknown", "undone"];
const COLUMNS = ["Write", "Outcome", "Agent", "Business id", "Approved by", "Made"];

const cells = (effect) => [
  [runLink(effect.run_id, effect.tool), h("p.hint", h("code", exact(clip(stringify(effect.arguments), 200))))],
  [status(effect.outcome), effect.detail && h("p.hint", clip(effect.detail, 200))],
  effect.agent,
  effect.business_id ? h("code", effect.business_id) : h("span.muted", "–"),
  names(effect.approvers),
  since(effect.at),
];

export async function effects({ query, signal }) {
  const chosen = withPeriod(query);
  const typed = (name) => labelled(words(name), h("input", { name, type: "search", value: query[name] }));
  const outcomes = [["", "Any"], ...OUTCOMES.map((outcome) => [outcome, words(outcome)])];
  const bar = filters(
    "effects",
    ["tool", "agent", "business_id"].map(typed),
    labelled("Outcome", select(outcomes, query.outcome, { name: "outcome" })),
    periodFilter("Made", query),
  );
  const none = empty("book", "No write matches", "Each call of a write or irreversible tool is listed here.");
  const list = await listing("effects", chosen, signal, { columns: COLUMNS, cells, none });
  const href = `v1/effects?${search({ ...chosen, format: "csv" })}`;
  const download = h("a.button.plain", { href, download: "effects.csv" }, icon("arrive"), "Download CSV");
  return h("div.page.ledger", heading("Ledger", "Every write, newest first", download), bar, list.node);
}
