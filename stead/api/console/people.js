// The people who have signed in through single sign-on.

import { adminPage, listing, names, tenantOf } from "./admin.js";
import { at, offersSignOn, put, remove, session } from "./api.js";
import { exact, h } from "./dom.js";
import { badge, button, dialog, empty, labelled, since } from "./widgets.js";

const COLUMNS = ["Person", "Roles", "Groups", "Slack", "Signed in", "Status", "Action"];

function state(person) {
  if (person.disabled_at) return badge("Disabled", "bad");
  return person.roles.length ? badge("Active", "good") : badge("No role", "warn");
}

function action(person, reload) {
  const path = at`people/${person.id}/disabled`;
  const enable = () =>
    dialog({
      title: `Enable ${person.email}?`,
      text: "They can sign in again, with the roles that the provider gives them.",
      confirm: "Enable",
      action: () => remove(path).then(reload),
    });
  const disable = () =>
    dialog({
      title: `Disable ${person.email}?`,
      text: "They are signed out at once. Their decisions stand, and any keys that they made go on working.",
      confirm: "Disable",
      kind: "danger",
      action: () => put(path).then(reload),
    });
  if (person.id === session.caller.key_id) return "You";
  return person.disabled_at ? button("Enable", enable) : button("Disable", disable);
}

function slack(person, reload) {
  const path = at`people/${person.id}/slack`;
  const link = () => {
    const id = (pattern) => h("input.mono", { required: true, pattern, autocomplete: "off", spellcheck: "false" });
    const [team, user] = [id("[TE][A-Z0-9]+"), id("[UW][A-Z0-9]+")];
    dialog({
      title: `Link ${person.email} to Slack`,
      text: "That Slack user's presses count as this person's decisions. When they press a button, Stead tells them both ids.",
      fields: [labelled("Team id", team, "Like T0123ABCD."), labelled("User id", user, "Like U0123ABCD.")],
      confirm: "Link",
      action: () => put(path, { team_id: team.value, user_id: user.value }).then(reload),
    });
  };
  const unlink = () =>
    dialog({
      title: `Unlink ${person.email} from Slack?`,
      text: `Linked ${person.slack.linked_by ? `by ${person.slack.linked_by}` : "by their email"}. Their presses stop counting, and their decisions stand.`,
      confirm: "Unlink",
      kind: "danger",
      action: () => remove(path).then(reload),
    });
  if (!person.slack) return button("Link", link);
  return h("div.row", h("code", { title: person.slack.team_id }, person.slack.user_id), button("Unlink", unlink));
}

const cells = (person, reload) => [
  [h("b", exact(person.email)), person.name !== person.email && h("p.hint", exact(person.name))],
  names(person.roles),
  names(person.groups),
  slack(person, reload),
  since(person.signed_in_at),
  state(person),
  action(person, reload),
];

export async function people({ query, signal }) {
  const keys = h("a", { href: at`#/keys?tenant=${tenantOf(query)}` }, "make them a key");
  const howToAdd = (await offersSignOn())
    ? ["To add someone, put them in a group that ", h("code", "STEAD_OIDC_ROLES"), " names, or ", keys, "."]
    : ["Single sign-on is off until ", h("code", "STEAD_OIDC_ISSUER"), " is set. To add a reviewer now, ", keys, "."];
  const none = empty("person", "Nobody has signed in", "People are listed from their first single sign-on.");
  const list = await listing("people", { tenant: tenantOf(query) }, signal, { columns: COLUMNS, cells, none });
  const about = "Those who have signed in through your provider";
  return adminPage("people", query, { about }, list.node, h("p.muted", howToAdd));
}
