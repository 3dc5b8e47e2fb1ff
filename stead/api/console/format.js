// Numbers, times and the API's words, for people.

import { now } from "./api.js";

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
const NONE = "–";

export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
/** The start of a text, with a mark if there is more. It never ends in half a character. */
export const clip = (text, most) =>
  text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, "")}…` : text;
export const count = (value) =>
  value == null ? NONE : Number(value).toLocaleString("en", { maximumFractionDigits: 1 });
export const compact = (value) => Number(value).toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
export const plural = (number, noun) => `${count(number)} ${noun}${Number(number) === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? NONE : `${count(share * 100)}%`);

export function usd(value) {
  if (value == null) return NONE;
  const amount = Number(value);
  if (amount > 0 && amount < 0.0001) return "<$0.0001";
  return `$${amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: amount < 1 ? 4 : 2 })}`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 1) return `${Math.round(Math.max(0, seconds) * 1000)} ms`;
  if (seconds < 10) return `${count(seconds)} s`;
  const place = UNITS.findIndex(([, size]) => seconds >= size);
  const [[unit, size], [smaller, smallerSize] = []] = UNITS.slice(place);
  const rest = smaller && Math.floor((seconds % size) / smallerSize);
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${smaller}` : ""}`;
}

export const secondsUntil = (time) => (Date.parse(time) - now()) / 1000;

export function ago(time) {
  const seconds = -secondsUntil(time);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  return seconds < 60 ? "just now" : `${Math.floor(seconds / size)} ${unit} ago`;
}

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const day = (time) => new Date(time).toLocaleDateString([], { dateStyle: "medium" });
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

const VERDICTS = {
  approve: "Approved",
  reject: "Rejected",
  answer: "Answered",
  happened: "Marked as happened",
  not_happened: "Marked as not happened",
};

export function verdict(decision) {
  const how = decision.arguments ? " with edits" : decision.stop ? " and stopped" : "";
  const who = decision.by ?? (decision.via === "late_result" ? "a late result" : "a signal");
  return `${VERDICTS[decision.verdict] ?? words(decision.verdict)}${how} by ${who}`;
}
