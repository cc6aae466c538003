// Calls to this server. A 401 asks for the API key, then tries again.

import { ask } from "./dialogs.js";

const COOKIE = "fewlabel_key";
const COOKIE_SECONDS = 30 * 24 * 3600;
const OF_NO_TASK = ["/setup", "/tasks", "/items/delete"];

/** The task that the address names, or null for the first. Every call is about it. */
export const task = new URLSearchParams(location.search).get("task");

/** @param {string} path */
export const ofTask = (path) =>
  task === null || OF_NO_TASK.includes(path) ? path : `${path}?${new URLSearchParams({ task })}`;

class ApiError extends Error {
  /** `status` is 0 when no reply came. @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {Promise<null> | null} */
let askingForKey = null;

/** @param {string} path @param {CallOptions} [options] */
async function call(path, options) {
  for (;;) {
    await askingForKey;
    try {
      return await once(path, options);
    } catch (error) {
      if (error.status !== 401 && !(error.status === 403 && path === "/setup")) throw error;
      askingForKey ??= askForKey().then(() => (askingForKey = null));
    }
  }
}

/** @param {string} path @param {CallOptions} [options] */
async function once(path, { seconds = 600, ...options } = {}) {
  let response, reply;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(1000 * seconds) });
    reply = await response.json();
  } catch {
    if (!response || response.ok) throw new ApiError(0, "The server cannot be reached.");
  }
  if (response.ok) return reply;
  throw new ApiError(
    response.status,
    reply?.error?.message ?? `The server answered ${response.status}.`,
  );
}

function askForKey() {
  return ask({
    title: "This server needs its API key",
    text: "Ask whoever started it. This browser remembers the key for 30 days.",
    field: { label: "API key", type: "password" },
    action: "Unlock",
    required: true,
    async submit(key) {
      const secure = location.protocol === "https:" ? "; Secure" : "";
      document.cookie = `${COOKIE}=${encodeURIComponent(key)}; Path=/; SameSite=Strict; Max-Age=${COOKIE_SECONDS}${secure}`;
      await once("/setup").catch((error) => {
        throw error.status === 401 ? new Error("That is not this server's key.") : error;
      });
    },
  });
}

/** @type {<P extends Route<"get">>(path: P, options?: CallOptions) => Promise<Reply<P>>} */
export const get = (path, options) => call(ofTask(path), options);

/**
 * @template {Route<"post">} P
 * @param {P} path @param {Sent<P>} body @param {CallOptions} [options]
 * @returns {Promise<Reply<P, "post">>}
 */
export const post = (path, body, options) =>
  call(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(OF_NO_TASK.includes(path) ? body : { task, ...body }),
    ...options,
  });
