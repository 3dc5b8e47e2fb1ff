// What a review's card says.

import { exact, h } from "./dom.js";
import { icon } from "./icons.js";
import { bounded, preview, value } from "./value.js";
import { badge, callout } from "./widgets.js";

const part = (title, ...content) => h("section.part", h("h3", title), content);
const note = (glyph, title, ...content) => h("section.note", icon(glyph), h("div", h("h3", title), content));

function planSteps(review) {
  const step = (shown, place) => {
    const { tool, arguments: given } = review.arguments.steps[place];
    const schema = review.input_schema?.properties.steps.prefixItems[place].properties?.arguments;
    const path = `steps[${place}].arguments`;
    const options = { marked: review.untrusted_arguments, defaults: shown.defaults, schema, path };
    const mark = shown.covered ? badge("You approve this", "warn") : shown.why && badge("May ask later");
    const top = h("div.row", h("code", h("b", exact(tool))), shown.covered && h("span", exact(shown.summary)), mark);
    return h("li", top, value(given, options), shown.preview && h("div.preview", preview(shown.preview)));
  };
  return part("Steps", h("ol.plan", review.steps.map(step)));
}

function action(review) {
  if (review.kind === "plan") return [planSteps(review)];
  const options = { marked: review.untrusted_arguments, defaults: review.defaults, schema: review.input_schema };
  const title = review.tool ? ["Arguments of ", h("code", exact(review.tool))] : "New budget";
  const previewed = { budget: "The agent's notes", outcome: "To look it up" }[review.kind] ?? "Preview";
  return [
    review.arguments && part(title, value(review.arguments, options)),
    review.preview && part(previewed, h("div.preview", preview(review.preview))),
  ].filter(Boolean);
}

export function reviewBody(review) {
  const paths = review.untrusted_arguments.map((path, place) => [place > 0 && ", ", h("code", exact(path))]);
  const taint = [
    h("b", "Untrusted content"),
    " came from ",
    review.taint,
    ". ",
    paths.length > 0 && ["Found only there: ", paths, "."],
  ];
  const cautions = [
    review.taint && callout("warn", "shield", taint),
    review.warnings.map((text) => callout("warn", "warning", text)),
  ];
  const deciders = [
    review.reviewers && `Only the group ${review.reviewers}.`,
    review.four_eyes && "Not whoever submitted the run.",
  ];
  const reasoning = review.reasoning && bounded(h("blockquote.text", review.reasoning), review.reasoning, 600);
  const notes = h(
    "div.notes",
    note("info", "Why it asks", h("p", review.why)),
    review.risk && note("warning", "Risk", h("p", review.risk)),
    reasoning && note("message", "The agent's reasoning, unchecked", reasoning),
    deciders.some(Boolean) && note("person", "Who may decide", h("p", deciders.filter(Boolean).join(" "))),
  );
  const parts = action(review);
  return [cautions, parts.length ? h("div.review-columns", h("div.stack", parts), notes) : notes];
}
