// What agents remember, and where it came from.

import { at, can, get, post, remove, session } from "./api.js";
import { add, exact, fill, h } from "./dom.js";
import { moment, words } from "./format.js";
import {
  badge,
  button,
  callout,
  dialog,
  empty,
  facts,
  filters,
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

function card(first) {
  const node = h("article.panel.memory", { tabindex: -1 });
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
  const forget = () =>
    dialog({
      title: "Delete this memory?",
      text: "The older entries that it replaced go with it. This cannot be undone.",
      fields: quoted,
      confirm: "Delete",
      kind: "danger",
      action: () => remove(at`memories/${first.id}`).then(() => fill(node, h("p.muted", "Deleted."))),
      after: node,
    });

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
      h(
        "div.row",
        !entry.confirmed_at && button("Confirm", confirm, { glyph: "check" }),
        button("Delete", forget, { glyph: "cross" }),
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
