// The family tree of sandboxes and snapshots, and what differs between two of them.

import { call, KIB, LIST_LIMIT, MIB, operate, path, readUpTo, request } from "./api.js";
import {
  ask,
  badge,
  button,
  bytes,
  card,
  fill,
  fillLater,
  h,
  href,
  nameOf,
  note,
  onChange,
  plain,
  plainLines,
  poll,
  sandboxHref,
  shortId,
  table,
  when,
} from "./dom.js";

/**
 * @typedef {{id: string, type: string, name: string?, retention_tier: string?, state: string,
 *   parent_id: string?, created_at: string}} Relative
 * @typedef {{path: string, change: string, file_type: string, size_bytes: number}} Change
 * @typedef {(query?: Record<string, string>) => string} Address
 */

const POLL_MS = 2000;
const DEPTH_LIMIT = 12;
const CHANGES_LIMIT = 1 * MIB;
const PATCH_LIMIT = 256 * KIB;
const PATCH_LINE_LIMIT = 5000;
const COMPARING = "Comparing the disks…";

/**
 * @param {Relative} node @param {Address} address
 * @param {Relative | undefined} subject The sandbox that a rollback to it would change.
 */
function relativeRow(node, address, subject) {
  const isSandbox = node.type === "sandbox";
  const exists = node.state !== "deleted";

  async function fork() {
    const made = await operate(path`/v1/snapshots/${node.id}:fork`, {});
    location.hash = sandboxHref(made.sandbox_id, "branches");
  }
  /** @param {Relative} sandbox */
  async function rollBack(sandbox) {
    const name = sandbox.name ? `${nameOf(sandbox)} (${shortId(sandbox.id)})` : nameOf(sandbox);
    const loss = h("p", {}, `The sandbox ${name} loses its present memory and disk.`);
    if (await ask(`Roll ${nameOf(sandbox)} back to ${nameOf(node)}?`, "Roll back", loss))
      await operate(path`/v1/sandboxes/${sandbox.id}:rollback`, { snapshot_name: node.id });
  }
  return h(
    "div",
    `relative ${isSandbox ? "sandbox" : "snapshot"}`,
    isSandbox && exists
      ? h("a", { className: "name", href: sandboxHref(node.id) }, nameOf(node))
      : h("span", node.name ? "name" : "name mono", nameOf(node)),
    isSandbox || node.state !== "ready" ? badge(node.state) : h("span", "muted wide", "snapshot"),
    h("span", "muted wide", when(node.created_at)),
    exists &&
      h(
        "div",
        "actions",
        !isSandbox && subject && button("Roll back", () => rollBack(subject), "quiet wide"),
        !isSandbox && button("Fork", fork, "quiet"),
        h("a", { className: "button", href: address({ to: node.id }) }, "Diff"),
      ),
  );
}

/**
 * @param {Relative[]} nodes Parents come before their children. @param {Address} address
 * @param {(snapshot: Relative) => Relative | undefined} subjectOf
 */
function tree(nodes, address, subjectOf) {
  const roots = h("ul", "tree");
  /** @type {Map<string | null, {children: HTMLElement, depth: number}>} */
  const places = new Map();

  for (const node of nodes) {
    const place = places.get(node.parent_id) ?? { children: roots, depth: 0 };
    const children = h("ul");

    place.children.append(h("li", {}, relativeRow(node, address, subjectOf(node)), children));
    places.set(node.id, place.depth < DEPTH_LIMIT ? { children, depth: place.depth + 1 } : place);
  }
  return roots;
}

/** @param {Record<string, string>} sides @param {string} file @param {AbortSignal} signal */
async function patch(sides, file, signal) {
  const query = { ...sides, path: file, patch: "true" };
  const { blob, cut } = await readUpTo(await request("/v1/diff", { query, signal }), PATCH_LIMIT);
  const lines = plainLines(await blob.text())
    .replace(/\n$/, "")
    .split("\n");
  let inHunk = false;

  /** @param {string} line */
  function kindOf(line) {
    inHunk = line.startsWith("@@") || (inHunk && /^[-+ \\]/.test(line));
    if (!inHunk) return "muted";
    return { "+": "plus", "-": "minus", "@": "hunk" }[line[0]] ?? "";
  }
  if (!blob.size) return [note("There is no text to compare.")];
  return [
    h(
      "pre",
      "patch",
      ...lines.slice(0, PATCH_LINE_LIMIT).map((line) => h("div", kindOf(line), line)),
    ),
    (cut || lines.length > PATCH_LINE_LIMIT) && note("For the rest, run berth diff."),
  ];
}

/** @param {Record<string, string>} sides @param {AbortSignal} signal */
async function changes(sides, signal) {
  const response = await request("/v1/diff", { query: sides, signal });
  const { blob, cut } = await readUpTo(response, CHANGES_LIMIT);
  const text = await blob.text();
  // The server puts each change on a line of its own, so a long answer can be closed after any.
  /** @type {Change[]} */
  const found = JSON.parse(cut ? `${text.slice(0, text.lastIndexOf(",\n"))}]}` : text).changes;
  const detail = h("div", "detail");
  let showing = new AbortController();

  /** @param {string} file */
  function showPatch(file) {
    showing.abort();
    showing = new AbortController();
    const until = AbortSignal.any([signal, showing.signal]);
    const body = fillLater(h("div"), () => patch(sides, file, until), COMPARING);
    fill(detail, h("h3", "mono", plain(file)), body);
  }
  /** @param {Change} each */
  const name = (each) =>
    each.file_type === "file"
      ? button(plain(each.path), () => showPatch(each.path), "link")
      : plain(each.path);
  /** @type {ReturnType<typeof table<Change>>} */
  const rows = table(
    [
      ["Change", "", (each) => badge(each.change)],
      ["Path", "main mono", name],
      ["Size", "wide number muted", (each) => each.file_type === "file" && bytes(each.size_bytes)],
    ],
    "Nothing differs.",
  );

  rows.element.classList.add("short");
  rows.show(found.slice(0, LIST_LIMIT), cut || found.length > LIST_LIMIT);
  return [rows.element, detail];
}

/**
 * @param {Relative[]} nodes @param {string} to @param {string} from Empty for its origin.
 * @param {Address} address @param {AbortSignal} signal
 */
function diffCard(nodes, to, from, address, signal) {
  const subject = nodes.find((node) => node.id === to) ?? { id: to, name: null };
  const others = nodes.filter((node) => node.id !== to && node.state !== "deleted");
  const base = h(
    "select",
    { ariaLabel: "Compare with" },
    h("option", { value: "" }, "its origin"),
    h("option", { value: "template" }, "its template"),
    ...others.map((node) => h("option", { value: node.id }, `${node.type} ${nameOf(node)}`)),
  );

  base.value = from;
  base.onchange = () => (location.hash = address({ to, from: base.value }));
  return card(
    [
      h("h2", {}, nameOf(subject)),
      h("span", "muted", "compared with"),
      base,
      h("a", { className: "actions", href: address() }, "Close"),
    ],
    fillLater(h("div"), () => changes(from ? { to, from } : { to }, signal), COMPARING),
  );
}

/**
 * @param {HTMLElement} pane @param {AbortSignal} signal @param {Record<string, string>} family
 * @param {URLSearchParams} query @param {Address} address
 */
function showBranches(pane, signal, family, query, address) {
  const body = h("div", "scroll", note("Loading…"));
  const columns = pane.appendChild(h("div", "columns", card([], body)));
  const changed = onChange();
  const to = query.get("to");

  poll(pane, signal, POLL_MS, async () => {
    /** @type {Relative[]} */
    const all = (await call("/v1/tree", { query: family, signal })).nodes;
    const nodes = all.slice(-LIST_LIMIT);
    const living = all.filter((node) => node.type === "sandbox" && node.state !== "deleted");
    const sandboxes = new Map(living.map((node) => [node.id, node]));
    /** A sandbox's page changes no other sandbox. @param {Relative} snapshot */
    const subjectOf = (snapshot) => sandboxes.get(family.of ?? snapshot.parent_id);

    changed(nodes, () =>
      fill(
        body,
        nodes.length ? tree(nodes, address, subjectOf) : note("No sandboxes or snapshots."),
        all.length > nodes.length && note(`Only the newest ${LIST_LIMIT} are shown.`),
      ),
    );
    if (to && columns.children.length === 1) {
      const diff = diffCard(nodes, to, query.get("from") ?? "", address, signal);
      columns.appendChild(diff).scrollIntoView({ block: "nearest" });
    }
  });
}

/** @type {import("./sandbox.js").Tab} */
export function branchesTab(pane, signal, id, query) {
  showBranches(pane, signal, { of: id }, query, (sides) => sandboxHref(id, "branches", sides));
}

/** @param {HTMLElement} page @param {AbortSignal} signal @param {URLSearchParams} query */
export function branchesPage(page, signal, query) {
  fill(page, h("div", "heading", h("h1", {}, "Branches")));
  showBranches(page, signal, {}, query, (sides) => href("/branches", sides));
}
