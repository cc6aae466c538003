// Calls to this server. A 401 asks for the API key, then tries again.

import { ask } from "./dialogs.js";

const OF_NO_TASK = [
  "/setup",
  "/sign-in",
  "/tasks",
  "/items/delete",
  "/uploads",
  "/jobs/cancel",
  "/imports/undo",
];
/** A sentence with a command, an option, a route or a variable in it is for programmers. */
const TECHNICAL = /`|(^|\s)(--\w|\/[a-z])|FEWLABEL_|pip install/;

/** Every call names the project that this page was opened on. @type {Record<string, string>} */
export const belonging = {};

/** Addresses are relative, so that the page works under a proxy's sub-path. @param {string} path */
export const here = (path) => `.${path}`;

/** @param {string} message */
export const plain = (message) =>
  message
    .split(/(?<=\.)\s+(?=[A-Z`])/)
    .filter((sentence) => !TECHNICAL.test(sentence.replace(/'[^']*'/g, "")))
    .join(" ");

/** The task that the address names, or null for the first. Every call is about it. */
export const task = new URLSearchParams(location.search).get("task");

/** @param {string} path @param {Record<string, string>} [query] */
export function ofTask(path, query = {}) {
  const asked = new URLSearchParams(
    task === null || OF_NO_TASK.includes(path) ? query : { task, ...query },
  );
  return asked.size ? `${path}?${asked}` : path;
}

class ApiError extends Error {
  /** `status` is 0 when no reply came. @param {number} status @param {string} message */
  constructor(status, message, code = "") {
    super(plain(message) || "The server could not do that.");
    this.status = status;
    this.code = code;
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
      if (error.code !== "unauthorized") throw error;
      askingForKey ??= askForKey().then(() => (askingForKey = null));
    }
  }
}

/** @param {string} path @param {CallOptions} [options] */
async function once(path, { seconds = 600, query: _, ...options } = {}) {
  let response, reply;
  try {
    const headers = { ...belonging, ...options.headers };
    const signal = AbortSignal.timeout(1000 * seconds);
    response = await fetch(here(path), { ...options, headers, signal });
    reply = await response.json();
  } catch {
    if (!response || response.ok) throw new ApiError(0, "The server cannot be reached.");
  }
  if (response.ok) return reply;
  throw new ApiError(
    response.status,
    reply?.error?.message ?? `The server answered ${response.status}.`,
    reply?.error?.code,
  );
}

function askForKey() {
  return ask({
    title: "This server needs its API key",
    text: "Ask whoever started it. This browser stays signed in for 30 days.",
    field: { label: "API key", type: "password" },
    action: "Unlock",
    required: true,
    submit: (key) => once("/sign-in", sending({ key, secure: location.protocol === "https:" })),
  });
}

/** @type {<P extends Route<"get">>(path: P, options?: CallOptions) => Promise<Reply<P>>} */
export const get = (path, options) => call(ofTask(path, options?.query), options);

/**
 * @template {Route<"post">} P
 * @param {P} path @param {Sent<P>} body @param {CallOptions} [options]
 * @returns {Promise<Reply<P, "post">>}
 */
export const post = (path, body, options) =>
  call(path, { ...sending(OF_NO_TASK.includes(path) ? body : { task, ...body }), ...options });

/** @param {unknown} body */
const sending = (body) => ({
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify(body),
});
