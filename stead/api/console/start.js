// Starting a run.

import { at, can, get, post } from "./api.js";
import { add, fill, h, newId } from "./dom.js";
import { drafted, forget, kept } from "./drafts.js";
import { editor } from "./editor.js";
import { blame, flag } from "./field-problems.js";
import { filePicker } from "./files.js";
import { words } from "./format.js";
import { NUMBER, number, stringify } from "./json.js";
import { callout, checkbox, empty, form, heading, labelled, select, submit } from "./widgets.js";

const CAPS = { usd: "Cost in USD", steps: "Steps", tool_calls: "Tool calls", tokens: "Tokens", seconds: "Seconds" };

const typed = (name, control) => drafted(`start:${name}`, control);

/** The fields that depend on the agent. A narrowed cap or an unticked tool carries over to the next agent. */
function optionsOf(agent) {
  const input =
    agent.input_schema &&
    kept(`start:input:${stringify(agent.input_schema)}`, () => editor(agent.input_schema, undefined, "input"));
  const caps = Object.keys(CAPS).map((cap) => [
    cap,
    typed(cap, h("input", { inputmode: "decimal", placeholder: String(agent.budget[cap]?.valueOf() ?? "No cap") })),
    h("p.fault", { id: newId() }),
  ]);
  const names = [...agent.tools.map((tool) => tool.name), ...(agent.agents.length ? ["delegate"] : [])];
  const tools = names.map((name) => [name, typed(`tool:${name}`, h("input", { type: "checkbox", checked: true }))]);
  const isNarrowed = caps.some(([, control]) => control.value) || tools.some(([, box]) => !box.checked);
  const node = [
    input && h("fieldset.editor", h("legend", "Input"), input.node),
    h(
      "details",
      { open: isNarrowed },
      h("summary", "Narrow the budget or the tools"),
      h(
        "div.stack",
        h(
          "div.filters.caps",
          caps.map(([cap, control, fault]) => add(labelled(CAPS[cap], control), fault)),
        ),
        tools.length > 0 &&
          h(
            "fieldset",
            h("legend", "Tools"),
            h(
              "div.row",
              tools.map(([name, box]) => checkbox(h("code", name), box)),
            ),
          ),
      ),
    ),
    !agent.served && callout("warn", "warning", "No worker serves this agent now. The run waits until one does."),
  ];
  const read = () => {
    const given = caps.map(([cap, control]) => [cap, control.value.trim()]).filter(([, text]) => text);
    // Money goes as a string, to keep its digits. So does what is not a number, for the API to name.
    const narrowed = given.map(([cap, text]) => [cap, cap !== "usd" && NUMBER.test(text) ? number(text) : text]);
    const granted = tools.filter(([, box]) => box.checked).map(([name]) => name);
    return {
      input: input?.read(),
      budget: narrowed.length ? Object.fromEntries(narrowed) : undefined,
      tools: granted.length < tools.length ? granted : undefined,
    };
  };
  const find = (path) => {
    const [cap, control, fault] = (path[0] === "budget" && caps.find(([name]) => name === path[1])) || [];
    if (!cap) return input?.find(path);
    const refuse = (why) => {
      flag(control, fault, `This ${why}.`);
      return `${CAPS[cap]} ${why}`;
    };
    return { refuse };
  };
  return { node, read, find };
}

export async function start({ query, signal }) {
  if (!can("submit")) throw Object.assign(new Error("This needs a key with the role submit."), { status: 403 });
  const items = (await get("agents", {}, signal)).items.filter((agent) => !agent.gateway);
  const page = (content) =>
    h("div.page.slim", heading("Start a run", "Give an agent a goal, and watch it work"), content);
  if (!items.length) return page(empty("agent", "No agents yet", "A worker must publish one first."));

  const specific = h("div.stack");
  let options;
  const choose = () => {
    options = optionsOf(items.find((each) => each.name === agent.value));
    fill(specific, options.node);
  };
  const agent = select(
    items.map(({ name }) => [name, name]),
    query.agent,
    { onchange: choose },
  );
  // A link that names an agent wins over an earlier choice, but not on the way back to the same link.
  typed(`agent:${query.agent}`, agent);
  const goal = typed("goal", h("textarea", { rows: 4, required: true, placeholder: "What should the agent do?" }));
  const labels = ["business_id", "user"].map((name) => [name, typed(name, h("input", { maxlength: 200 }))]);
  const hints = {
    business_id: "Optional. To find the run by, such as an order.",
    user: "Optional. Whom the agent acts for.",
  };
  const files = kept("start:files", filePicker);
  const untrusted = typed("untrusted", h("input", { type: "checkbox" }));
  choose();

  const send = async () => {
    const run = await post("runs", {
      agent: agent.value,
      goal: goal.value,
      untrusted: untrusted.checked,
      ...Object.fromEntries(labels.map(([name, control]) => [name, control.value.trim() || undefined])),
      ...options.read(),
      attachments: await files.read(),
    }).catch((error) => {
      throw blame(error, options.find);
    });
    forget("start:");
    location.hash = at`#/runs/${run.id}`;
  };
  const body = form(
    send,
    labelled("Agent", agent),
    labelled("Goal", goal),
    checkbox("An outsider wrote this, so writes should ask first", untrusted),
    h(
      "div.pair",
      labels.map(([name, control]) => labelled(words(name), control, hints[name])),
    ),
    files.node,
    specific,
    h("div.row", submit("Start run")),
  );
  return page(h("div.panel", body));
}
