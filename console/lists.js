// The lists of sandboxes, templates and secrets.

import { call, list, succeeded } from "./api.js";
import {
  badge,
  button,
  bytes,
  card,
  field,
  fill,
  form,
  h,
  nameOf,
  plain,
  poll,
  sandboxHref,
  shortId,
  table,
  when,
} from "./dom.js";
import { hasVm, lifecycleButtons, Usage } from "./sandbox.js";

/**
 * @typedef {import("./api.js").Sandbox} Sandbox
 * @typedef {{reference: string, content_hash: string, artifact_size_bytes: number, source: string?,
 *   built_at: string?}} Variant
 * @typedef {{name: string, kind: string, hosts: string[]?, methods: string[]?, paths: string[]?,
 *   headers: string[]?, query_parameters: string[]?, expires_at: string?,
 *   updated_at: string}} Secret
 */

const LIVE_MS = 1500;
const SLOW_MS = 5000;

/** @param {string} title @param {import("./dom.js").Child[]} tools */
function heading(title, ...tools) {
  return h("div", "heading", h("h1", {}, title), h("div", "actions", ...tools));
}

/** @param {string} [chosen] */
async function createSandbox(chosen = "base") {
  const names = new Set([chosen, ...(await list("/v1/templates")).data.map((each) => each.name)]);
  const template = h("select", {}, ...[...names].map((name) => h("option", {}, name)));
  const name = h("input", { placeholder: "Optional", maxLength: 256 });

  function submit() {
    const body = { template: template.value, name: name.value || null, unique_name: true };
    return call("/v1/sandboxes", { method: "POST", body });
  }
  const fields = [field("Name", name), field("Template", template)];
  const reply = await form("New sandbox", "Create", submit, ...fields);

  if (reply) location.hash = sandboxHref((await succeeded(reply)).sandbox_id);
}

/** The cells of a sandbox's usage, which change without the rest of its row. @param {string} id */
function newGauges(id) {
  const usage = new Usage(id);
  const [cpu, memory] = [h("div", "gauge", "–"), h("div", "gauge", "–")];
  /** @param {number} share */
  const bar = (share) => h("progress", { value: share });

  /** @param {Sandbox} sandbox @param {AbortSignal} signal */
  async function update(sandbox, signal) {
    const now = await usage.sample(sandbox, signal);
    fill(cpu, now?.cpuText ?? "–", now && bar(now.cpu));
    fill(memory, now?.memoryText ?? "–", now && bar(now.memory));
  }
  return { cpu, memory, update };
}

/** @param {Element} element */
function isInView(element) {
  const box = element.closest("tr")?.getBoundingClientRect();
  return box && box.bottom > 0 && box.top < innerHeight;
}

/** @param {HTMLElement} page @param {AbortSignal} signal */
export function sandboxesPage(page, signal) {
  const filter = h("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  /** @type {Map<string, ReturnType<typeof newGauges>>} */
  let gauges = new Map();
  /** @type {{data: Sandbox[], next_cursor: string?}} */
  let found = { data: [], next_cursor: null };
  /** @type {ReturnType<typeof table<Sandbox>>} */
  const rows = table(
    [
      ["Name", "main", (each) => h("a", { href: sandboxHref(each.id) }, nameOf(each))],
      ["Id", "wide mono muted", (each) => shortId(each.id)],
      ["State", "", (each) => badge(each.state)],
      ["Template", "wide clip", (each) => plain(each.template ?? "–")],
      ["CPU", "wide", (each) => gauges.get(each.id)?.cpu],
      ["Memory", "", (each) => gauges.get(each.id)?.memory],
      ["Created", "wide muted", (each) => when(each.created_at)],
      ["", "wide", (each) => h("div", "actions", ...lifecycleButtons(each, () => refresh()))],
    ],
    "No sandboxes.",
    (each) => each.id,
  );

  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    /** @param {Sandbox} each */
    const words = (each) => [each.name, each.id, each.state, each.template].join(" ").toLowerCase();
    rows.show(
      found.data.filter((each) => words(each).includes(wanted)),
      !!found.next_cursor,
    );
  }

  filter.oninput = () => {
    draw();
    rows.settle();
  };
  fill(
    page,
    heading("Sandboxes", filter, button("New sandbox", createSandbox, "primary")),
    card([], rows.element),
  );
  const refresh = poll(page, signal, LIVE_MS, async () => {
    found = await list("/v1/sandboxes", { signal });
    gauges = new Map(found.data.map(({ id }) => [id, gauges.get(id) ?? newGauges(id)]));
    draw();
  });
  // One at a time and apart from the list, so that a stuck guest does not hold up the states.
  poll(page, signal, LIVE_MS, async () => {
    for (const sandbox of found.data) {
      const gauge = gauges.get(sandbox.id);
      if (gauge && (!hasVm(sandbox) || isInView(gauge.cpu))) await gauge.update(sandbox, signal);
    }
  });
}

/** @param {HTMLElement} page @param {AbortSignal} signal */
export function templatesPage(page, signal) {
  /** @type {ReturnType<typeof table<Variant>>} */
  const rows = table(
    [
      ["Name", "main", (each) => plain(each.reference)],
      ["Source", "wide clip muted", (each) => plain(each.source ?? "–")],
      [
        "Digest",
        "wide mono muted",
        (each) => each.content_hash.replace("sha256:", "").slice(0, 12),
      ],
      ["Size", "number", (each) => bytes(each.artifact_size_bytes)],
      ["Built", "wide muted", (each) => when(each.built_at)],
      ["", "", (each) => button("New sandbox", () => createSandbox(each.reference))],
    ],
    "No templates. Make one with berth template build.",
    (each) => `${each.reference} ${each.content_hash}`,
  );

  fill(page, heading("Templates"), card([], rows.element));
  poll(page, signal, SLOW_MS, async () => {
    const found = await list("/v1/templates", { signal });
    rows.show(
      found.data.flatMap((each) => each.variants),
      !!found.next_cursor,
    );
  });
}

/** @param {HTMLElement} page @param {AbortSignal} signal */
export function secretsPage(page, signal) {
  /** @param {string[]?} words */
  const joined = (words) => plain(words?.join(", ") || "any");
  /** @param {Secret} each */
  const places = ({ headers, query_parameters: names }) =>
    joined([...(headers ?? ["usual headers"]), ...(names ?? []).map((name) => `?${name}`)]);
  /** @type {ReturnType<typeof table<Secret>>} */
  const rows = table(
    [
      ["Name", "main mono", (each) => plain(each.name)],
      ["Hosts", "wrap", (each) => joined(each.hosts)],
      ["Methods", "wide muted", (each) => joined(each.methods)],
      ["Paths", "wide clip muted", (each) => joined(each.paths)],
      ["Sent in", "wide clip muted", places],
      ["Expires", "wide muted", (each) => when(each.expires_at)],
      ["Updated", "wide muted", (each) => when(each.updated_at)],
    ],
    "No secrets. Add one with berth secret set.",
    (each) => each.name,
  );

  fill(
    page,
    heading("Secrets"),
    h("p", "muted", "A sandbox gets a placeholder. No value is ever sent to it, or to this page."),
    card([], rows.element),
  );
  poll(page, signal, SLOW_MS, async () => {
    const found = await list("/v1/secrets", { signal });
    rows.show(found.data, !!found.next_cursor);
  });
}
