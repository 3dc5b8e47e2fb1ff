// Attaching files, and links that download them.

import { at, get } from "./api.js";
import { exact, h } from "./dom.js";
import { icon } from "./icons.js";
import { labelled, panel } from "./widgets.js";

const SHOWN_ON_A_CARD = 6;

function attachment(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, media_type: file.type || undefined, data: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
}

/** A field for attachments. `read` gives them as the API takes them. */
export function filePicker() {
  const input = h("input", { type: "file", multiple: true });
  return {
    node: labelled("Attachments", input, "PDFs, images, Excel, Word, email or text. They count as untrusted."),
    read: () => Promise.all([...input.files].map(attachment)),
    clear: () => (input.value = ""),
  };
}

function size(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 999_500 ? `${Math.round(bytes / 1000)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function list(files) {
  const item = (file) =>
    h(
      "li",
      h("a", { href: at`v1/runs/${file.run_id}/files/${file.id}`, download: true }, icon("arrive"), exact(file.name)),
      h("span.hint", `${size(file.size)} · ${file.tool ? `from ${file.tool}` : "attached"}`),
    );
  return h("ul.files", files.map(item));
}

export const filesPanel = (run) => run.files.length > 0 && panel("Files", list(run.files));

/** The files of a review's conversation, or null if they cannot be listed: its card is shown all the same. */
export const filesOf = (review) =>
  get(at`runs/${review.run_id}/files`).then(
    (page) => page.items,
    () => null,
  );

/** For a review's card: attachments first, and the newest first within each kind. */
export function cardFiles(files) {
  if (!files) return h("p.hint", "The run's files could not be listed. Look for them on its page.");
  const ordered = files.toReversed().toSorted((one, other) => Boolean(one.tool) - Boolean(other.tool));
  const rest = ordered.slice(SHOWN_ON_A_CARD);
  return (
    files.length > 0 &&
    h(
      "div",
      { role: "group", "aria-label": "Files" },
      list(ordered.slice(0, SHOWN_ON_A_CARD)),
      rest.length > 0 && h("details", h("summary", `${rest.length} more`), list(rest)),
    )
  );
}
