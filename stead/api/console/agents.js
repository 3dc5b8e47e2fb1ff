// The agents that workers have published, with their tools and gates.

import { can, get, query } from "./api.js";
import { h } from "./dom.js";
import { compact, duration, plural, usd, words } from "./format.js";
import { badge, empty, facts, heading, table, toneOf } from "./widgets.js";

function gate(tool, tainted) {
  if (tool.approval === "rule") return "When its rule says so";
  if (tool.approval === "never") return "Never";
  if (tool.approval === "always" || tool.effect === "irreversible") return "Always";
  if (tool.effect !== "write" && !tool.outbound) return "Never";
  if (tainted) return "Yes, as the caller is untrusted";
  if (!tool.targets.length) return "After untrusted content";
  return ["After untrusted content", h("p.hint", `Unless vouched for: ${tool.targets.join(", ")}`)];
}

function toolCells(tool, { gateway }) {
  const deciders = [
    tool.reviewers && `Group ${tool.reviewers}`,
    tool.count > 1 && `${tool.count} approvers`,
    tool.user && "The user confirms",
    tool.four_eyes && "Needs a second person",
  ].filter(Boolean);
  return [
    [h("code", h("b", tool.name)), h("p.hint.clamp", tool.description)],
    [
      badge(words(tool.effect), toneOf(tool.effect)),
      tool.outbound && h("p.hint", "Outbound"),
      tool.idempotent && h("p.hint", "Idempotent"),
      tool.private && h("p.hint", "Private"),
    ],
    [gate(tool, gateway && !gateway.trusted), deciders.map((text) => h("p.hint", text))],
    tool.trusted ? "Trusted" : "Taints the run",
  ];
}

function card(agent) {
  const { budget } = agent;
  const caps = [
    budget.usd === null ? "No money cap" : usd(budget.usd),
    plural(budget.steps, "step"),
    plural(budget.tool_calls, "tool call"),
    `${compact(budget.tokens)} tokens`,
    duration(Number(budget.seconds)),
  ];
  const link = (page, label) => h("a.button.plain", { href: `#/${page}?${query({ agent: agent.name })}` }, label);
  const served = agent.served ? h("span.badge.dotted.good", "Served") : h("span.badge.dotted.bad", "No worker");
  const actions = h(
    "div.row",
    can("submit", "review") && link("runs", "Runs"),
    can("submit") && !agent.gateway && link("start", "Start a run"),
  );
  const top = h(
    "div.agent-top",
    h("div.spread", h("div.row", h("h2", agent.name), agent.gateway && badge("Gateway"), served), actions),
    facts(
      ["Model", agent.model],
      ["MCP address", agent.gateway && h("code", new URL(`mcp/${agent.name}`, location.href).href)],
      ["Version", h("code", agent.version)],
      ["Budget", !agent.gateway && [caps.join(" · "), agent.on_budget === "ask" && ". Asks for more when it runs out"]],
      [agent.gateway ? "Agents" : "Sub-agents", agent.agents.join(", ")],
      ["Each user's own tools from", agent.per_user_servers.join(", ")],
    ),
  );
  const tools = agent.tools.map((tool) => toolCells(tool, agent));
  return h(
    "section.sheet.agent",
    top,
    tools.length > 0 && table(["Tool", "Effect", "Asks a person", "Its result"], tools),
  );
}

export async function agents({ signal }) {
  const { items } = await get("agents", {}, signal);
  const none = empty(
    "agent",
    "No agents yet",
    "Start a worker with ",
    h("code", "stead worker agents.py"),
    ", and its agents appear here.",
  );
  return h(
    "div.page",
    heading("Agents", "What each may do, and when it asks first"),
    items.length ? items.map(card) : none,
  );
}
