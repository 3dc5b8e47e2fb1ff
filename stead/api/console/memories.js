// What agents remember, and where it came from.

import { at, can, get, post, remove, session } from "./api.js";
import { add, exact, fill, h } from "./dom.js";
import { moment, words } from "./format.js";
import {
  badge,
  button,
  callout,
  checkbox,
  dialog,
  empty,
  facts,
  filters,
  form,
  heading,
  labelled,
  more,
  runLink,
  select,
  since,
} from "./widgets.js";

const SOURCES = {
  person: "Added by a person",
  user: "Said by the user",
  tool: "A tool's result",
  model: "The model's own words",
  record: "The record of a run",
};

/** The episodes of the run that an entry came from. They quote its goal, and so often what was learned from it. */
async function episodesOf(entry) {
  if (entry.kind === "episode" || !entry.run_id) return [];
  const { items } = await get("memories", { tenant: entry.tenant, run_id: entry.run_id, kind: "episode" });
  return items.filter((each) => each.scope === entry.scope && each[each.scope] === entry[entry.scope]);
}

async function erase(entry) {
  await remove(at`memories/${entry.id}`).catch((error) => {
    if (error.status !== 404) throw error;
  });
  const node = document.querySelector(`[data-memory="${CSS.escape(entry.id)}"]`);
  if (node) fill(node, h("p.muted", "Deleted."));
}

function card(first) {
  const node = h("article.panel.memory", { tabindex: -1, "data-memory": first.id });
  const quoted = h("blockquote.text", exact(first.text));
  const confirm = () =>
    dialog({
      title: "Confirm this memory?",
      text: "You vouch for it. From now on it taints no run that recalls it.",
      fields: quoted,
      confirm: "Confirm",
      action: async () => draw(await post(at`memories/${first.id}/confirm`)),
      after: node,
    });
  const forget = async () => {
    const episodes = await episodesOf(first);
    const also = h("input", { type: "checkbox", checked: true });
    const offer = episodes.length > 0 && [
      checkbox("Also delete the episode of its run, from which an agent could recall the same", also),
      episodes.map((episode) => h("blockquote.text.scroll", exact(episode.text))),
    ];
    dialog({
      title: "Delete this memory?",
      text: "The older entries that it replaced go with it. This cannot be undone.",
      fields: [quoted, offer],
      confirm: "Delete",
      kind: "danger",
      action: () => Promise.all([first, ...(also.checked ? episodes : [])].map(erase)),
      after: node,
    });
  };

  function draw(entry) {
    const owner = entry.scope === "user" ? `About the user ${entry.user}` : `For the agent ${entry.agent}`;
    const state = entry.confirmed_at ? badge("Confirmed", "good") : entry.taint && badge("Untrusted", "warn");
    const origin = entry.run_id && [" · ", can("submit", "review") ? runLink(entry.run_id) : h("code", entry.run_id)];
    return fill(
      node,
      h(
        "div.spread",
        h("div.row", badge(words(entry.kind), "accent"), state, h("span.muted", owner)),
        h("span.muted", since(entry.created_at)),
      ),
      h("p.text.lead", exact(entry.text)),
      entry.taint && callout("warn", "shield", `It comes from ${entry.taint}, and taints each run that recalls it.`),
      facts(
        ["Source", [SOURCES[entry.source] ?? entry.source, origin]],
        ["Rests on", h("p.text", entry.observation)],
        ["Key", entry.key && h("code", exact(entry.key))],
        ["Expires", moment(entry.expires_at)],
      ),
      form(
        forget,
        h(
          "div.row",
          !entry.confirmed_at && button("Confirm", confirm, { glyph: "check" }),
          button("Delete", null, { type: "submit", glyph: "cross" }),
        ),
      ),
    );
  }
  return draw(first);
}

export async function memories({ query, signal }) {
  const search = (cursor) => get("memories", { ...query, cursor, limit: 50 }, signal);
  const typed = (name, label, placeholder) => labelled(label, h("input", { name, value: query[name], placeholder }));
  const kinds = [["", "Any"], ...["fact", "episode", "procedure"].map((kind) => [kind, words(kind)])];
  const bar = filters(
    "memories",
    session.caller.operator && typed("tenant", "Tenant", "default"),
    typed("user", "User"),
    typed("agent", "Agent"),
    labelled("Kind", select(kinds, query.kind, { name: "kind" })),
    labelled(
      "Trust",
      select(
        [
          ["", "Any"],
          ["true", "Untrusted"],
          ["false", "Trusted"],
        ],
        query.tainted,
        { name: "tainted" },
      ),
    ),
  );
  const page = (...content) =>
    h("div.page.narrow", heading("Memories", "What agents remember between runs"), bar, content);
  let first;
  try {
    first = await search();
  } catch (error) {
    if (error.status !== 422 && error.status !== 404) throw error;
    return page(h("p.problem", { role: "alert" }, error.message));
  }
  const list = h("div.stack", first.items.map(card));
  const further = async (cursor) => {
    const next = await search(cursor);
    add(list, next.items.map(card));
    return next.next;
  };
  return page(
    first.items.length
      ? [list, more(first.next, further)]
      : empty("memory", "No memories here", "An agent with memory adds them as its runs end."),
  );
}
