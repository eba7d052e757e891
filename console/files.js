// A sandbox's folders and files. A file is shown as text or saved, and never rendered.

import { ApiError, call, KIB, LIST_LIMIT, MIB, path, readUpTo, request } from "./api.js";
import {
  ask,
  button,
  bytes,
  card,
  fill,
  fillLater,
  h,
  note,
  plain,
  plainLines,
  sandboxHref,
  table,
  toast,
  when,
} from "./dom.js";

/**
 * @typedef {{name: string, file_type: string, size_bytes: number, mode: number,
 *   modified_at: string?, symlink_target: string?}} Entry
 */

const PREVIEW_LIMIT = 128 * KIB;
const DOWNLOAD_LIMIT = 256 * MIB;
const SAVE_MS = 60_000;

/** @param {string} folder @param {string} name */
function join(folder, name) {
  return `${folder.replace(/\/+$/, "")}/${name}`;
}

/** @param {number} mode */
function permissions(mode) {
  return [..."rwxrwxrwx"].map((letter, i) => (mode & (0o400 >> i) ? letter : "-")).join("");
}

/** @param {string} id @param {string} target */
function crumbs(id, target) {
  const names = target.split("/").filter(Boolean);
  /** @param {string} text @param {number} count */
  const link = (text, count) =>
    h(
      "a",
      { href: sandboxHref(id, "files", { path: `/${names.slice(0, count).join("/")}` }) },
      text,
    );

  return h("nav", "crumbs mono", link("/", 0), ...names.map((name, i) => link(plain(name), i + 1)));
}

/** @param {string} id @param {string} target @param {"content" | "archive"} form */
async function download(id, target, form) {
  const route = path`/v1/sandboxes/${id}/files/${form}`;
  const response = await request(route, { query: { path: target } });
  const { blob, cut } = await readUpTo(response, DOWNLOAD_LIMIT);

  if (cut) throw new Error(`it is over ${bytes(DOWNLOAD_LIMIT)}; copy it with berth cp`);
  // The blob has this origin. Its type, application/octet-stream, is what keeps it from rendering.
  const href = URL.createObjectURL(blob);
  const name = plain(target.split("/").findLast(Boolean) ?? "root");
  h("a", { href, download: form === "archive" ? `${name}.tar` : name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVE_MS);
}

/** @param {string} id @param {string} target @param {File} file */
async function uploadFile(id, target, file) {
  const route = path`/v1/sandboxes/${id}/files/content`;
  /** @param {Blob} body @param {Record<string, string>} [headers] */
  const put = (body, headers) =>
    call(route, { method: "PUT", query: { path: target }, body, headers });
  /** @type {Record<string, string | undefined>} */
  const warnings = {
    file_exists: "The sandbox has a file of that name.",
    agent_too_old: "An older berth runs this sandbox, and replaces any file of that name.",
  };
  // Asking first saves sending a large file twice. Only the condition on the write is certain.
  const stat = { method: "POST", body: { path: target } };
  const exists = await call(path`/v1/sandboxes/${id}/files:stat`, stat).catch(() => false);
  let warning = warnings.file_exists;

  if (!exists) {
    try {
      return await put(file, { "If-None-Match": "*" });
    } catch (error) {
      warning = error instanceof ApiError ? warnings[error.reason] : undefined;
      if (!warning) throw error;
    }
  }
  if (await ask(`Replace ${plain(file.name)}?`, "Replace", h("p", {}, warning))) await put(file);
}

/** @param {string} id @param {string} folder @param {() => void} done */
function uploadButton(id, folder, done) {
  const input = h("input", { type: "file", multiple: true, hidden: true });

  async function upload() {
    for (const file of input.files ?? []) await uploadFile(id, join(folder, file.name), file);
  }
  input.onchange = () => upload().catch(toast).finally(done);
  return h(
    "span",
    {},
    input,
    button("Upload", () => input.click()),
  );
}

/** @param {string} id @param {string} folder @param {Entry[]} entries @param {boolean} truncated */
function listing(id, folder, entries, truncated) {
  /** @param {Entry} entry */
  const isFolder = (entry) => entry.file_type === "directory";
  /** @param {Entry} entry */
  function link(entry) {
    const href = sandboxHref(id, "files", { path: join(folder, entry.name) });
    return h(
      "span",
      {},
      h("a", { href, className: isFolder(entry) ? "folder" : "file" }, plain(entry.name)),
      entry.symlink_target && h("span", "muted", ` → ${plain(entry.symlink_target)}`),
    );
  }
  /** @type {ReturnType<typeof table<Entry>>} */
  const rows = table(
    [
      ["Name", "main mono", link],
      ["Size", "number muted", (each) => each.file_type === "file" && bytes(each.size_bytes)],
      ["Mode", "wide mono muted", (each) => permissions(each.mode)],
      ["Modified", "wide muted", (each) => when(each.modified_at)],
    ],
    "This folder is empty.",
  );

  entries.sort((a, b) => +isFolder(b) - +isFolder(a) || a.name.localeCompare(b.name));
  rows.show(entries.slice(0, LIST_LIMIT), truncated || entries.length > LIST_LIMIT);
  return rows.element;
}

/** @param {Response} response Up to one byte more than is shown. */
async function preview(response) {
  const { blob, cut } = await readUpTo(response, PREVIEW_LIMIT);
  const text = await blob.text();

  if (!text) return [note("This file is empty.")];
  if (text.includes("\0")) return [note("This file is not text.")];
  return [
    h("pre", "text", plainLines(text)),
    cut && note(`Only the first ${bytes(PREVIEW_LIMIT)} are shown.`),
  ];
}

/** @type {import("./sandbox.js").Tab} */
export function filesTab(pane, signal, id, query) {
  const target = query.get("path") || "/";
  const [tools, body] = [h("div", "actions"), h("div")];
  const reload = () => void fillLater(body, load);

  /** @param {string} verb @param {object} [fields] */
  const send = (verb, fields) =>
    request(path`/v1/sandboxes/${id}/files:${verb}`, {
      method: "POST",
      body: { path: target, ...fields },
      signal,
    });

  /** @param {{entries: Entry[], truncated: boolean}} folder */
  function showFolder({ entries, truncated }) {
    tools.append(
      uploadButton(id, target, reload),
      button("Download", () => download(id, target, "archive")),
    );
    return [listing(id, target, entries, truncated)];
  }

  async function load() {
    fill(tools, button("Refresh", reload));
    const type = (await (await send("stat")).json()).entry.file_type;

    if (type === "other") return [note("This is a device, a pipe or a socket.")];
    if (type === "directory") return showFolder(await (await send("list")).json());
    // Only following a link tells what it leads to.
    const linked =
      type === "symlink" && (await send("list", { path: `${target}/` }).catch(() => null));
    if (linked) return showFolder(await linked.json());

    const start = await send("read", { length: PREVIEW_LIMIT + 1 });
    tools.append(button("Download", () => download(id, target, "content")));
    return preview(start);
  }

  fill(pane, card([crumbs(id, target), tools], body));
  reload();
}
