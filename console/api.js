// The public API, with the tab's bearer token. src/server/api/native/openapi/ defines the types in full.

/**
 * @typedef {{id: string, name: string?, state: string, state_message: string?, template: string?,
 *   effective_resources: {vcpu: number, memory_mib: number, disk_mib: number}?,
 *   metadata: Record<string, unknown>?, secrets: string[], origin_sandbox_id: string?,
 *   created_at: string}} Sandbox
 * @typedef {{cpu_max: string, cpu_usage_usec: number, memory_max: number, memory_current: number?,
 *   pids_current: number?, network_tx_bytes: number, network_rx_bytes: number,
 *   tcp_denied_connections: number}} Stats
 * @typedef {{type: string, id?: number, data_base64?: string, exit_code?: number,
 *   status?: string, message?: string}} Frame
 * @typedef {{process_id: string, attach: {url: string, token: string}}} Command
 * @typedef {{method?: string, query?: Record<string, string>, body?: object,
 *   headers?: Record<string, string>, signal?: AbortSignal}} Options
 */

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const LIST_LIMIT = 1000;

export class ApiError extends Error {
  /** @param {number} status 0 if nothing answered. @param {string} message */
  constructor(status, message, reason = "") {
    super(message);
    this.status = status;
    this.reason = reason;
  }
}

export const session = {
  token: () => sessionStorage.getItem("token") ?? "",
  project: () => sessionStorage.getItem("project") ?? "",
  /** @param {string} token @param {string} project */
  set(token, project) {
    sessionStorage.setItem("token", token);
    sessionStorage.setItem("project", project);
  },
  /** @type {(message: string) => void} */
  onRefused() {},
};

/** A path with each value escaped. @param {TemplateStringsArray} parts @param {string[]} values */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Relative to the console, so that a proxy may add a prefix. @param {string} route */
export function urlOf(route) {
  return new URL(`..${route}`, location.href);
}

// crypto.randomUUID is missing on plain HTTP to another host.
function newKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** Resolves only with a success. @param {string} route @param {Options} options */
export async function request(route, { method = "GET", query = {}, body, headers, signal } = {}) {
  const url = urlOf(route);
  const token = session.token();
  const fields = new Headers({ Authorization: `Bearer ${token}`, ...headers });
  const isJson = body && !(body instanceof Blob);

  url.search = Object.entries(query)
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .join("&");
  if (session.project()) fields.set("X-Berth-Project", session.project());
  if (method !== "GET") fields.set("Idempotency-Key", newKey());
  if (body) fields.set("Content-Type", isJson ? "application/json" : "application/octet-stream");

  const response = await fetch(url, {
    method,
    headers: fields,
    body: isJson ? JSON.stringify(body) : /** @type {Blob | undefined} */ (body),
    signal,
    credentials: "omit",
    cache: "no-store",
  }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "the server does not answer");
  });
  if (response.ok) return response;

  const problem = await response.json().catch(() => ({}));
  const message = problem.message ?? `the server answered ${response.status}`;
  if (response.status === 401 && token === session.token()) session.onRefused(message);
  /** @type {{key: string, value: string}[]} */
  const details = problem.details ?? [];
  throw new ApiError(response.status, message, details.find(({ key }) => key === "reason")?.value);
}

/** @param {string} route @param {Options} [options] @returns {Promise<any>} */
export async function call(route, options) {
  return (await request(route, options)).json();
}

/**
 * The first LIST_LIMIT items.
 * @param {string} route @param {Options} [options]
 * @returns {Promise<{data: any[], next_cursor: string?}>}
 */
export function list(route, options = {}) {
  return call(route, { ...options, query: { limit: `${LIST_LIMIT}`, ...options.query } });
}

/**
 * Starts operations and waits until they have succeeded.
 * @param {string} route @param {object} [body]
 */
export async function operate(route, body, method = "POST") {
  return succeeded(await call(route, { method, body, headers: { Prefer: "wait" } }));
}

/**
 * Waits until the operation that a reply names has succeeded.
 * @param {any} reply @returns {Promise<{sandbox_id: string}>}
 */
export async function succeeded(reply) {
  const headers = { Prefer: "wait" };
  const handle = reply.children?.[0] ?? reply;
  let operation = handle.operation;

  while (!operation || ["queued", "running"].includes(operation.state))
    operation = await call(path`/v1/operations/${handle.operation_id}`, { headers });
  if (operation.state !== "succeeded")
    throw new Error(operation.terminal_error?.message ?? `the operation ${operation.state}`);
  return handle;
}

/** At most `limit` bytes of a reply. @param {Response} response @param {number} limit */
export async function readUpTo(response, limit) {
  const reader = /** @type {ReadableStream<Uint8Array<ArrayBuffer>>} */ (response.body).getReader();
  const pieces = [];
  let size = 0;

  while (size <= limit) {
    const { value } = await reader.read();
    if (!value) break;
    pieces.push(value);
    size += value.length;
  }
  await reader.cancel();
  return { blob: new Blob(pieces).slice(0, limit, "application/octet-stream"), cut: size > limit };
}

/**
 * The records of an event stream, in batches. EventSource cannot send a token.
 * @param {string} route @param {number | undefined} after @param {AbortSignal} signal
 * @returns {AsyncGenerator<any[]>}
 */
export async function* events(route, after, signal) {
  const resume = after === undefined ? null : { "Last-Event-ID": `${after}` };
  const headers = { Accept: "text/event-stream", ...resume };
  const response = await request(route, { headers, signal });
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  const decoder = new TextDecoder();

  yield [];
  for (let pending = ""; ;) {
    const { value } = await reader.read();
    if (!value) return;
    const lines = (pending + decoder.decode(value, { stream: true })).split("\n");
    pending = lines.pop() ?? "";
    yield lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}

/** @param {string} text */
export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);

  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** @param {Uint8Array} bytes No more than a call takes as arguments. */
export function toBase64(bytes) {
  return btoa(String.fromCharCode(...bytes));
}
