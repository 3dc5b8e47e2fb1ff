// Resuming a run, and cancelling or resuming all the runs that a list's filters match.

import { at, can, get, post } from "./api.js";
import { add, fill, h } from "./dom.js";
import { count, words } from "./format.js";
import { button, checkbox, dialog, labelled, runLink, select } from "./widgets.js";

const UNRESOLVED = ["escalated", "abandoned"];
const RESUMING = "A new run goes on from where it stopped, with what was left of its budget. No write is repeated unasked.";
const ACTIONS = {
  cancel: {
    statuses: ["running", "waiting"],
    text: "Nothing new starts, and their open reviews are withdrawn. A write that is under way finishes.",
    kind: "danger",
    done: "Cancelled",
  },
  resume: { statuses: UNRESOLVED, text: `For each: ${RESUMING}`, done: "Resumed" },
};
const PERIODS = [
  ["", "Any time"],
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["1440", "Last day"],
  ["10080", "Last week"],
];

const isOpenToActions = (run) => !(run.parent_id || run.erased_at || run.resumed_by || (run.gateway && run.ended_at));
const runsInWords = (number) => `${count(number)} ${number === 1 ? "run" : "runs"}`;

/** The filter by time. The address keeps the period, so that a link goes on meaning "the last hour". */
export const periodFilter = (label, query) => labelled(label, select(PERIODS, query.minutes, { name: "minutes" }));

/** A list's filters as the API takes them. */
export function withPeriod({ minutes, ...filters }) {
  const start = new Date(Date.now() - Number(minutes) * 60_000);
  return Number.isNaN(start.getTime()) ? filters : { ...filters, since: start.toISOString() };
}

function renewal() {
  const box = h("input", { type: "checkbox" });
  return { field: checkbox("Renew the budget", box), body: () => (box.checked ? { budget: {} } : undefined) };
}

export function resumeButton(run) {
  if (!(can("submit") && UNRESOLVED.includes(run.status) && isOpenToActions(run))) return null;
  const ask = () => {
    const { field, body } = renewal();
    const action = async () => (location.hash = at`#/runs/${(await post(at`runs/${run.id}/resume`, body())).id}`);
    dialog({ title: "Resume this run?", text: RESUMING, fields: field, confirm: "Resume the run", action });
  };
  return button("Resume", ask, { glyph: "play" });
}

/** The runs that match, oldest first. Sub-agents' runs go with their parents'. */
async function matching(filters, statuses, signal) {
  const found = new Map();
  for (const status of statuses.filter((each) => !filters.status || each === filters.status)) {
    let cursor;
    do {
      const page = await get("runs", { ...filters, status, cursor, limit: 200 }, signal);
      for (const run of page.items.filter(isOpenToActions)) found.set(run.id, run);
      cursor = page.next;
    } while (cursor);
  }
  return [...found.values()].sort((one, other) => Date.parse(one.created_at) - Date.parse(other.created_at));
}

function breakdown(runs) {
  const groups = Map.groupBy(runs, (run) => `${run.agent}, ${words(run.reason ?? run.status).toLowerCase()}`);
  return h(
    "div",
    [...groups].map(([group, members]) => h("p", h("b", count(members.length)), ` × ${group}`)),
  );
}

/** Acts on each run in turn, until the reader stops it or leaves the page. */
async function actOnAll(verb, runs, body, report, signal) {
  const bar = h("progress", { max: runs.length, value: 0, "aria-label": "Progress" });
  const tally = h("p");
  const refusals = h("div");
  let stopped = false;
  let done = 0;
  const stop = button("Stop", () => (stopped = true));
  fill(report, h("div.panel.stack", tally, bar, refusals, h("div.row", stop)));
  for (const run of runs) {
    if (stopped || signal.aborted) break;
    try {
      await post(at`runs/${run.id}/${verb}`, body);
      done += 1;
    } catch (error) {
      add(refusals, h("p", runLink(run.id), ` was left as it is: ${error.message}`));
      stopped ||= ![404, 409, 422].includes(error.status);
    }
    bar.value += 1;
    fill(tally, `${ACTIONS[verb].done} ${count(done)} of ${runsInWords(runs.length)}.`);
  }
  stop.remove();
}

/** The buttons for a list with these filters, and the place where they report. */
export function bulkActions(query, signal) {
  const report = h("div.bulk", { role: "status" });
  const ask = async (verb) => {
    const { statuses, text, kind } = ACTIONS[verb];
    fill(report, h("p.muted", "Counting…"));
    const runs = await matching(withPeriod(query), statuses, signal);
    if (!runs.length) return fill(report, h("p.muted", `No run that matches is there to ${verb}.`));
    fill(report);
    const { field, body } = renewal();
    dialog({
      title: `${words(verb)} ${runsInWords(runs.length)}?`,
      text,
      fields: [breakdown(runs), verb === "resume" && field],
      confirm: `${words(verb)} ${runsInWords(runs.length)}`,
      kind,
      action: async () => void actOnAll(verb, runs, body(), report, signal),
    });
  };
  const offer = (verb) =>
    button(`${words(verb)} all…`, () => ask(verb).catch((error) => fill(report, h("p.problem", error.message))));
  const filtered = Object.keys(query).length > 0;
  return { buttons: can("submit") && filtered && Object.keys(ACTIONS).map(offer), report };
}
