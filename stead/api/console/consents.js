// Which users have signed in to which MCP servers. No token is ever shown.

import { adminPage, listing, tenantOf } from "./admin.js";
import { query as search, remove } from "./api.js";
import { exact, h } from "./dom.js";
import { button, dialog, empty, since } from "./widgets.js";

const COLUMNS = ["User", "Server", "Since", "Action"];

function cells({ tenant, user, server, created_at }, reload) {
  const erase = () =>
    dialog({
      title: "Delete this consent?",
      text: "Stead deletes the tokens, and the user's next run asks them to sign in. The provider is not told.",
      confirm: "Delete",
      kind: "danger",
      action: () => remove(`consents?${search({ tenant, user, server })}`).then(reload),
    });
  return [exact(user), h("code", exact(server)), since(created_at), button("Delete", erase)];
}

export async function consents({ query, signal }) {
  const none = empty("shield", "No consents", "An MCP server with ", h("code", "oauth=True"), " asks each user.");
  const list = await listing("consents", { tenant: tenantOf(query) }, signal, { columns: COLUMNS, cells, none });
  return adminPage("consents", query, { about: "Users who have signed in to MCP servers" }, list.node);
}
