// Keeps what was typed or chosen and not yet sent, for as long as the tab is open and its reader signed in.

import { session } from "./api.js";

const PREFIX = "stead-draft:";
const forms = new Map();

const own = (name) => `${PREFIX}${session.caller?.key_id}:${name}`;

function stored(change) {
  try {
    return change(sessionStorage);
  } catch {
    return null; // Storage is blocked or full, and the draft lasts only as long as its page.
  }
}

/** Gives an input, a checkbox or a list what it last held under this name, and records each change. */
export function drafted(name, control) {
  const property = control.type === "checkbox" ? "checked" : "value";
  const was = JSON.parse(stored((storage) => storage.getItem(own(name))));
  const offered = !control.options || [...control.options].some((option) => option.value === was);
  if (was !== null && offered) control[property] = was;
  const save = () => stored((storage) => storage.setItem(own(name), JSON.stringify(control[property])));
  control.addEventListener("input", save);
  return control;
}

/** For a form that has no fixed set of controls: the one that `make` gave before. It does not outlast a reload. */
export function kept(name, make) {
  if (make && !forms.has(own(name))) forms.set(own(name), make());
  return forms.get(own(name));
}

/** Drops the drafts whose names start so. */
export function forget(start = "") {
  const isMeant = (name) => name.startsWith(own(start));
  [...forms.keys()].filter(isMeant).forEach((name) => forms.delete(name));
  for (const name of stored(Object.keys) ?? []) if (isMeant(name)) sessionStorage.removeItem(name);
}
