// Puts the API's complaints about a form beside the fields at fault, in plain words.

// What JSON Schema's validator and pydantic say, and what a person is told in its place.
const WORDINGS = [
  [/^Input should be a valid (decimal|number).*|.* is not of type 'number'$/s, "must be a number, such as 12 or 12.5"],
  [/^Input should be a valid integer.*|.* is not of type 'integer'$/s, "must be a whole number"],
  [/.* is not of type 'string'$/s, "must be text"],
  [/.*(?:less than or equal to the minimum of|should be greater than(?! or)) (\S+)$/s, "must be more than $1"],
  [/.*(?:greater than or equal to the maximum of|should be less than(?! or)) (\S+)$/s, "must be less than $1"],
  [/.*(?:less than the minimum of|greater than or equal to) (\S+)$/s, "must be at least $1"],
  [/.*(?:greater than the maximum of|less than or equal to) (\S+)$/s, "must be at most $1"],
  [/.* is not a multiple of (\S+)$/s, "must be a multiple of $1"],
  [/.* is too (long|short)$/s, "is too $1"],
  [/.* should be non-empty$/s, "must not be empty"],
  [/.* has non-unique elements$/s, "must not hold the same item twice"],
  [/^a run can only narrow the agent's budget, which allows (.*)\.$/, "must be at most $1, which is the agent's own"],
  [/^Field required$/, "is needed"],
  [/^(?:Decimal input|Input|String|List) should (.*)/s, "must $1"],
  [/^Value error, (.*)/s, "is refused: $1"],
];
const WRONG_FORM = / does not match |should match pattern|is not valid under any of|is not a '/;

function plainly(message, field) {
  if (WRONG_FORM.test(message)) return field.expected ?? "is not in the form that is expected";
  const [pattern, wording] = WORDINGS.find(([each]) => each.test(message)) ?? [];
  if (pattern) return message.replace(pattern, wording);
  return message.startsWith("must ") ? message : `is refused: ${message}`;
}

/** Marks a control as wrong until it is changed. `note` is the empty element beside it that says why. */
export function flag(control, note, sentence) {
  const clear = () => {
    note.textContent = "";
    control.ariaInvalid = null;
  };
  note.textContent = sentence;
  control.ariaInvalid = "true";
  control.setAttribute("aria-errormessage", note.id);
  control.addEventListener("input", clear, { once: true });
  control.form?.addEventListener("submit", clear, { once: true, capture: true });
  control.closest("details")?.setAttribute("open", "");
  if (!document.activeElement.ariaInvalid) control.focus();
}

/** Rewords a 422. `find(path)` gives the field at a path such as ["lines", "1"], whose `refuse` marks it. */
export function blame(error, find) {
  if (error.status !== 422) return error;
  const complaints = error.message.replace(/^[A-Z][^:]* not (valid|fit)[^:]*: /, "").split("; ");
  const told = complaints.map((complaint) => {
    let [, path = "", message] = complaint.match(/^(?:([^':]+): )?(.*)/s);
    const [, missing] = message.match(/^'(.*)' is a required property$/) ?? [];
    const field = find([...path.split("."), missing].filter(Boolean));
    return field?.refuse(missing ? "is needed" : plainly(message, field));
  });
  if (!told.some(Boolean)) return error;
  return new Error(`This is not valid: ${told.map((each, place) => each ?? complaints[place]).join("; ")}.`);
}
