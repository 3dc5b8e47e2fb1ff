// Pausing agents and tools, and the banner that every page shows while something is paused.

import { listing } from "./admin.js";
import { at, can, get, poll, put, query as search, remove, session } from "./api.js";
import { exact, fill, h, newId, refill } from "./dom.js";
import { badge, button, callout, dialog, empty, heading, labelled, select, since } from "./widgets.js";

const COLUMNS = ["What", "For", "Reason", "Paused", "Status"];
const MOST_IN_THE_BANNER = 3;

export const banner = h("div.banner", { role: "region", "aria-label": "Pauses", hidden: true });

const whom = (pause) => (pause.tenant ? `the tenant ${pause.tenant}` : "every tenant");
const pathOf = ({ kind, name, tenant }) => `${at`pauses/${kind}s/${name}`}?${search({ tenant })}`;

function mayLift({ kind, name, tenant }) {
  const { operator, agents } = session.caller;
  return can("admin") && Boolean(operator || tenant) && (!agents || (kind === "agent" && agents.includes(name)));
}

function bannerLine(pause) {
  const what = h("b", `The ${pause.kind} ${pause.name} is paused`);
  const why = pause.reason && `: ${pause.reason}`;
  const who = h("span.muted", ` (by ${pause.paused_by}, `, since(pause.paused_at), ")");
  return h("p", what, ` for ${whom(pause)}`, why, who);
}

async function refreshBanner(signal) {
  const { items, next } = await get("pauses", { limit: MOST_IN_THE_BANNER }, signal);
  const link = h("a", { href: "#/pauses" }, next ? "More are paused. See all" : "See pauses");
  refill(banner, [items, next], () => items.length > 0 && callout("warn", "pause", items.map(bannerLine), link));
  banner.hidden = !items.length;
}

export function keepBanner(signal) {
  refreshBanner(signal).catch(() => {}); // The page itself reports a server that is away.
  poll(10, signal, () => refreshBanner(signal));
}

function askToPause(agents, changed) {
  const { operator, agents: limited } = session.caller;
  const kinds = [!limited && ["tool", "A tool"], ["agent", "An agent"]].filter(Boolean);
  const known = h("datalist", { id: newId() });
  const offer = () => {
    const names = agents.flatMap((agent) =>
      kind.value === "agent"
        ? [agent.name, ...Object.keys(agent.delegated_tools)]
        : [...agent.tools.map((tool) => tool.name), ...Object.values(agent.delegated_tools).flat()],
    );
    fill(
      known,
      [...new Set(names)].sort().map((value) => h("option", { value })),
    );
  };
  const kind = select(kinds, kinds[0][0], { onchange: offer });
  const name = h("input", { required: true, list: known.id, autocomplete: "off", spellcheck: "false" });
  const reason = h("input", { maxlength: 1000 });
  const tenant = h("input", { placeholder: "Every tenant" });
  offer();
  dialog({
    title: "Pause an agent or a tool",
    text: "Nothing new of it starts, approved calls included, and runs wait. A call that is under way finishes.",
    fields: [
      labelled("What", kind),
      labelled("Name", name),
      known,
      labelled("Reason", reason, "Optional. Everyone whom the pause affects sees it."),
      operator && labelled("Tenant", tenant),
    ],
    confirm: "Pause",
    kind: "danger",
    action: () => {
      const path = pathOf({ kind: kind.value, name: name.value.trim(), tenant: tenant.value.trim() });
      return put(path, { reason: reason.value.trim() || undefined }).then(changed);
    },
  });
}

function pauseStatus(pause, changed) {
  if (pause.unpaused_at) return ["Lifted ", since(pause.unpaused_at), h("p.hint", "by ", exact(pause.unpaused_by))];
  const lift = () =>
    dialog({
      title: `Unpause ${pause.name}?`,
      text: "The runs that waited go on at once, and their approved calls are made. Cancel first any that should not.",
      confirm: "Unpause",
      action: () => remove(pathOf(pause)).then(changed),
    });
  return h("div.row", badge("Paused", "warn"), mayLift(pause) && button("Unpause", lift));
}

export async function pauses({ signal }) {
  const changed = () => Promise.all([list.reload(), refreshBanner(signal)]);
  const cells = (pause) => [
    [h("code", pause.name), h("p.hint", pause.kind)],
    pause.tenant ?? "Every tenant",
    pause.reason || h("span.muted", "–"),
    [since(pause.paused_at), h("p.hint", "by ", exact(pause.paused_by))],
    pauseStatus(pause, changed),
  ];
  const none = empty("pause", "Nothing has been paused", "An admin can pause an agent or a tool during an incident.");
  const [list, agents] = await Promise.all([
    listing("pauses", { history: true }, signal, { columns: COLUMNS, cells, none }),
    get("agents", {}, signal),
  ]);
  const begin = can("admin") && button("Pause…", () => askToPause(agents.items, changed), { glyph: "pause" });
  return h("div.page", heading("Pauses", "Newest first, with those that were lifted", begin), list.node);
}
