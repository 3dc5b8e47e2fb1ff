// How the agents are doing.

import { get, now } from "./api.js";
import { bars, columns } from "./charts.js";
import { h } from "./dom.js";
import { STATUS_OF } from "./endings.js";
import { count, duration, percent, plural, usd, words } from "./format.js";
import { empty, filters, heading, labelled, panel, select, table, toneOf } from "./widgets.js";

const HOUR = 3600_000;
const PATIENCE_SECONDS = 120;
const RANGES = new Map([
  ["day", { name: "Last 24 hours", period: "hour", size: HOUR, buckets: 24 }],
  ["week", { name: "Last 7 days", period: "day", size: 24 * HOUR, buckets: 7 }],
  ["month", { name: "Last 30 days", period: "day", size: 24 * HOUR, buckets: 30 }],
]);
// The API counts days in UTC. Hours are the same everywhere, so they are named as the reader's clock names them.
const PERIODS = {
  hour: {
    style: { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
    zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  },
  day: { style: { month: "short", day: "numeric", timeZone: "UTC" }, zone: "UTC" },
};
const SERIES = [
  ["Resolved", "good"],
  ["Escalated", "bad"],
  ["Abandoned", "plain"],
  ["Live", "busy"],
];

const toneOfEnding = (ending) => toneOf(STATUS_OF.get(ending) ?? ending);
const total = (rows, pick) => rows.reduce((sum, row) => sum + Number(pick(row)), 0);
const endings = (rows) => rows.flatMap((row) => Object.entries(row.endings));
const ended = (rows, tone) => total(endings(rows), ([ending, number]) => (toneOfEnding(ending) === tone ? number : 0));

function tiles(rows) {
  const of = (name) => total(rows, (row) => row[name]);
  const share = (part, whole) => percent(whole ? part / whole : null);
  const portion = (some, all, what) => (all ? `${share(some, all)} ${what}` : "None yet");
  const tile = (name, figure, note) => h("div.tile", h("dt", name), h("dd", h("b", figure), h("p.hint", note)));
  const reflex = total(rows, (row) => row.decisions * row.reflex_approval_rate);
  return h(
    "dl.tiles",
    tile("Runs", count(of("runs")), `${count(of("waiting"))} waiting for a person`),
    tile("Resolved", share(ended(rows, "good"), of("ended")), portion(ended(rows, "bad"), of("ended"), "escalated")),
    tile("Cost", usd(of("usd")), `${usd(of("usd") / of("runs"))} a run`),
    tile("Decisions", count(of("decisions")), portion(reflex, of("decisions"), "approved within 5\u00a0s")),
  );
}

function overTime(rows, since, { period, size, buckets }) {
  const { style, zone } = PERIODS[period];
  const slots = Array.from({ length: buckets }, (_, place) => ({
    label: new Date(since + place * size).toLocaleString("en", style),
    rows: [],
  }));
  // A run that began earlier and was still live counts in the first column.
  for (const row of rows)
    slots[Math.min(buckets - 1, Math.max(0, Math.floor((Date.parse(row.period) - since) / size)))].rows.push(row);
  const chart = (title, series, values, options) => {
    const points = slots.map((slot) => ({ label: slot.label, values: values(slot.rows) }));
    const axis = `${words(period)} (${zone})`;
    return panel([title, " ", h("span.muted", `(${zone})`)], columns({ title, axis, series, points, ...options }));
  };
  const byStatus = (some) => [
    ...["good", "bad", "plain"].map((tone) => ended(some, tone)),
    total(some, (row) => row.runs - row.ended),
  ];
  return [
    chart(`Runs by ${period}`, SERIES, byStatus, { format: count, whole: true }),
    chart(`Cost by ${period}`, [["Cost", "accent"]], (some) => [total(some, (row) => row.usd)], { format: usd }),
  ];
}

function howTheyEnded(rows) {
  const counts = new Map();
  for (const [ending, number] of endings(rows)) counts.set(ending, (counts.get(ending) ?? 0) + number);
  const items = [...counts]
    .sort((a, b) => b[1] - a[1])
    .map(([ending, number]) => [words(ending), number, toneOfEnding(ending)]);
  return panel("How runs ended", items.length ? bars(items, count) : h("p.muted", "No run has ended yet."));
}

function costs(rows) {
  const priced = rows.filter((row) => row.usd_per_resolved_run > 0);
  const items = priced.flatMap((row) => [
    [row.agent, Number(row.usd_per_resolved_run), "accent"],
    ...(row.human?.usd ? [[`${row.agent}, done by a person`, Number(row.human.usd), "plain"]] : []),
  ]);
  return panel(
    "Cost of a resolved run",
    items.length ? bars(items, usd) : h("p.muted", "No resolved run has cost anything yet."),
  );
}

function approvers(rows) {
  const counts = new Map();
  for (const [name, number] of rows.flatMap((row) => Object.entries(row.approvers)))
    counts.set(name, (counts.get(name) ?? 0) + number);
  const items = [...counts].sort((a, b) => b[1] - a[1]).map(([name, number]) => [name, number, "accent"]);
  return items.length > 0 && panel("Reviews approved, by approver", bars(items, count));
}

function asks(rows) {
  const cells = ({ agent, tool, asked, refused }) => [
    h("code", h("b", tool)),
    agent,
    count(asked),
    `${count(refused)} (${percent(refused / asked)})`,
  ];
  const all = rows.flatMap(({ agent, asks }) => asks.map((each) => ({ agent, ...each })));
  const most = all.sort((a, b) => b.asked - a.asked).slice(0, 20);
  return most.length > 0 && h("div.sheet", table(["Tool that asked", "Agent", "Times", "Refused"], most.map(cells)));
}

function byAgent(rows) {
  const names = ["Agent", "Runs", "Resolved", "Steps a run", "Time, p95", "Tool errors", "Cache hits", "Median wait"];
  const cells = (row) => [
    h("b", row.agent),
    count(row.runs),
    percent(row.success_rate),
    count(row.steps_per_run),
    [duration(row.p95_seconds), row.human?.seconds && h("p.hint", `A person: ${duration(Number(row.human.seconds))}`)],
    percent(row.tool_error_rate),
    percent(row.cache_hit_rate),
    duration(row.median_seconds_to_decision),
  ];
  return h("div.sheet", table(names, rows.map(cells)));
}

function byGateway(rows) {
  const names = ["Gateway", "Calls", "Waiting", "Tool errors", "Time, p95", "Decisions", "Median wait", "Its agents' cost"];
  const cells = (row) => [
    h("b", row.agent),
    count(row.runs),
    count(row.waiting),
    percent(row.tool_error_rate),
    duration(row.p95_seconds),
    count(row.decisions),
    duration(row.median_seconds_to_decision),
    usd(row.usd),
  ];
  return h("div.sheet", table(names, rows.map(cells)));
}

export async function stats({ query, signal }) {
  const chosen = RANGES.has(query.range) ? query.range : "week";
  const range = RANGES.get(chosen);
  const since = (Math.floor(now() / range.size) - range.buckets + 1) * range.size;
  const asked = { agent: query.agent, since: new Date(since).toISOString() };
  const pages = [
    get("stats", asked, signal, PATIENCE_SECONDS),
    get("stats", { ...asked, period: range.period }, signal, PATIENCE_SECONDS),
    get("agents", {}, signal),
  ];
  const [all, allSplit, agents] = (await Promise.all(pages)).map((page) => page.items);
  // Each call of a gateway is a run, and would swamp the agents' figures.
  const [rows, split] = [all, allSplit].map((some) => some.filter((row) => !row.gateway));
  const gateways = all.filter((row) => row.gateway);
  const names = new Set(
    [...agents.map((agent) => agent.name), ...all.map((row) => row.agent), query.agent].filter(Boolean),
  );
  const bar = filters(
    "stats",
    labelled(
      "Agent",
      select([["", "All agents"], ...[...names].map((name) => [name, name])], query.agent, { name: "agent" }),
    ),
    labelled(
      "Time",
      select(
        [...RANGES].map(([key, { name }]) => [key, name]),
        chosen,
        { name: "range" },
      ),
    ),
  );
  const content = rows.length
    ? [
        tiles(rows),
        h("div.grid", overTime(split, since, range), howTheyEnded(rows), costs(rows), approvers(all)),
        byAgent(rows),
        asks(rows),
      ]
    : !gateways.length && empty("stats", "No runs in this time", "Charts appear once an agent has run.");
  const title = heading("Stats", `${range.name}, ${plural(rows.length, "agent")}`);
  return h("div.page", title, bar, content, gateways.length > 0 && byGateway(gateways));
}
