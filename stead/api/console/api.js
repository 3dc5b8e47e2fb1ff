// Calls the API as the signed-in key or person.

import { parse, stringify } from "./json.js";

export const CSRF = "stead-csrf";

export const session = { caller: null, csrf: null };
export const can = (...roles) => roles.some((role) => session.caller.roles.includes(role));

/** Fires "signed-out", and "trouble" with why polling fails, or with nothing when it works again. */
export const connection = new EventTarget();

let skew = 0;
/** The server's time, since reviews expire by its clock. */
export const now = () => Date.now() + skew;

class Problem extends Error {
  constructor(status, detail, retryAfter = 0) {
    super(detail);
    Object.assign(this, { status, retryAfter });
  }
}

const READ_SECONDS = 15;
const WRITE_SECONDS = 30;
const UPLOAD_BYTES_A_SECOND = 50_000;
const SLOW_SECONDS = 4;

async function send(method, path, { body, headers, signal, seconds } = {}) {
  const sent = body && stringify(body);
  seconds ??= method === "GET" ? READ_SECONDS : WRITE_SECONDS + (sent?.length ?? 0) / UPLOAD_BYTES_A_SECOND;
  const deadline = AbortSignal.timeout(Math.round(seconds * 1000));
  let response, text;
  try {
    response = await fetch(path, {
      method,
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
      // A browser would otherwise hold a request back behind an identical one that hangs.
      cache: "no-store",
      body: sent,
      headers: { "Content-Type": "application/json", "X-CSRF-Token": session.csrf ?? "", ...headers },
    });
    text = await response.text();
  } catch (error) {
    if (signal?.aborted) throw error;
    if (!deadline.aborted) throw new Problem(0, "The server cannot be reached.");
    throw new Problem(0, `The server did not answer in time.${method === "GET" ? "" : " This may have gone through."}`);
  }
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  skew = Math.abs(ahead) > 5000 ? ahead : 0;
  if (response.ok) return text ? parse(text) : null;
  if (response.status === 401 && session.caller) connection.dispatchEvent(new Event("signed-out"));
  const ours = response.headers.get("Content-Type")?.includes("problem+json");
  const detail = ours ? parse(text).detail : `The server answered ${response.status}.`;
  // That advice is for programs. The console reuses its keys by itself.
  const told = detail.replace(/,? with the same Idempotency-Key/, "");
  throw new Problem(response.status, told, Number(response.headers.get("Retry-After")));
}

export const query = (values) => new URLSearchParams(Object.entries(values).filter(([, v]) => v != null && v !== ""));

/** A template tag that keeps each value inside its own segment of the path. */
export const at = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export const get = (path, values = {}, signal, seconds = undefined) =>
  send("GET", `v1/${path}?${query(values)}`, { signal, seconds });
export const put = (path, body) => send("PUT", `v1/${path}`, { body });
export const remove = (path) => send("DELETE", `v1/${path}`);

const unanswered = new Map();

/** Sending again what got no answer reuses its idempotency key, so it happens once. */
export async function post(path, body) {
  const request = path + (body ? stringify(body) : "");
  if (!unanswered.has(request)) unanswered.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  try {
    const answer = await send("POST", `v1/${path}`, { body, headers: { "Idempotency-Key": unanswered.get(request) } });
    unanswered.delete(request);
    return answer;
  } catch (error) {
    if (error.status >= 400 && error.status < 500) unanswered.delete(request);
    throw error;
  }
}

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

async function visible() {
  while (document.hidden)
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
}

const troubles = new Map();
export const isStale = () => troubles.size > 0;

function report(poller, trouble) {
  if (troubles.get(poller) === trouble) return;
  if (trouble) troubles.set(poller, trouble);
  else troubles.delete(poller);
  connection.dispatchEvent(new CustomEvent("trouble", { detail: [...troubles.values()][0] }));
}

/** Repeats `work` while the tab is in view, until the signal. A failure or a delay is shown until it passes. */
export async function poll(seconds, signal, work) {
  signal.addEventListener("abort", () => report(work));
  for (let wait = seconds; ;) {
    await sleep(wait);
    await visible();
    if (signal.aborted) return;
    const warn = () => signal.aborted || troubles.has(work) || report(work, "The server is slow to answer.");
    const slow = setTimeout(warn, SLOW_SECONDS * 1000);
    try {
      await work();
      wait = seconds;
      report(work);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) reportError(error);
      wait = Math.max(2, seconds, error.retryAfter ?? 0);
      report(work, error.message);
    } finally {
      clearTimeout(slow);
    }
  }
}

// The token lives in localStorage because that, unlike a cookie, is private to this port.
function stored(change) {
  try {
    return change(localStorage);
  } catch {
    return null; // Storage is blocked: the session lasts until the page is reloaded.
  }
}

export async function resume() {
  session.csrf = stored((storage) => storage.getItem(CSRF));
  if (!session.csrf) return;
  try {
    session.caller = (await send("GET", "console/session")).caller;
  } catch (error) {
    if (error.status !== 401 && error.status !== 403) throw error;
  }
}

export async function signIn(scheme, secret) {
  if (!/^[ -~]+$/.test(secret)) throw new Problem(401, "That holds a character that no key or link has.");
  Object.assign(session, await send("POST", "console/session", { headers: { Authorization: `${scheme} ${secret}` } }));
  stored((storage) => storage.setItem(CSRF, session.csrf));
}

const RETURN_TO = "stead-return-to";

export const offersSignOn = async () => (await send("GET", "console/sign-on")).offered;

/** Leaves for the provider, which sends the browser back with its answer in the query. */
export async function startSignOn() {
  const { url } = await send("POST", "console/sign-on");
  stored((storage) => storage.setItem(RETURN_TO, location.hash));
  location.assign(url);
}

/** Signs in with the provider's answer, if the address holds one, and goes back to the page that was asked for. */
export async function finishSignOn() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  history.replaceState(null, "", location.pathname + (stored((storage) => storage.getItem(RETURN_TO)) ?? ""));
  stored((storage) => storage.removeItem(RETURN_TO));
  await signIn("Provider", String(answer));
}

export async function signOut() {
  await send("DELETE", "console/session");
  stored((storage) => storage.removeItem(CSRF));
}
