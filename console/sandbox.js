// One sandbox: its state, its usage and its tabs.

import { call, MIB, operate, path, succeeded } from "./api.js";
import { branchesTab } from "./branches.js";
import {
  ask,
  badge,
  button,
  bytes,
  card,
  field,
  fill,
  form,
  h,
  href,
  nameOf,
  note,
  onChange,
  plain,
  poll,
  sandboxHref,
  when,
} from "./dom.js";
import { filesTab } from "./files.js";
import { networkTab } from "./network.js";
import { processesTab } from "./processes.js";
import { terminalTab } from "./terminal.js";

/**
 * @typedef {import("./api.js").Sandbox} Sandbox
 * @typedef {(pane: HTMLElement, signal: AbortSignal, id: string,
 *   query: URLSearchParams) => void} Tab
 */

const POLL_MS = 1000;
const STATS_TIMEOUT_MS = 5000;
const HISTORY = 30;

/** Those that need the guest wait until it runs, since a call could wake it. */
const TABS = [
  { name: "processes", title: "Processes", show: processesTab },
  { name: "terminal", title: "Terminal", show: terminalTab, needsGuest: true, kept: true },
  { name: "files", title: "Files", show: filesTab, needsGuest: true },
  { name: "branches", title: "Branches", show: branchesTab },
  { name: "network", title: "Network", show: networkTab },
];

/** @type {Record<string, string[] | undefined>} */
const ACTIONS = {
  running: ["Pause", "Suspend"],
  paused: ["Wake", "Suspend"],
  suspended: ["Wake"],
  stopped: ["Start"],
};

/** @param {Sandbox} sandbox */
export function hasVm(sandbox) {
  return ["running", "paused"].includes(sandbox.state);
}

/** Turns a sandbox's counters into shares of what it may use. */
export class Usage {
  /** @type {{at: number, usec: number}?} */
  #last = null;

  /** @param {string} id */
  constructor(id) {
    this.route = path`/v1/sandboxes/${id}/stats`;
  }

  /**
   * Null without a VM, which it may lose at any time.
   * @param {Sandbox} sandbox @param {AbortSignal} until
   */
  async sample(sandbox, until) {
    const signal = AbortSignal.any([until, AbortSignal.timeout(STATS_TIMEOUT_MS)]);
    /** @type {import("./api.js").Stats?} */
    const stats = hasVm(sandbox) ? await call(this.route, { signal }).catch(() => null) : null;
    const [last, at] = [this.#last, performance.now()];

    this.#last = stats && { at, usec: stats.cpu_usage_usec };
    if (!stats) return null;

    /** @param {number} value */
    const share = (value) => Math.min(Math.max(value || 0, 0), 1);
    const [quota, period] = stats.cpu_max.split(" ").map(Number);
    const cores = last ? (stats.cpu_usage_usec - last.usec) / ((at - last.at) * 1000) : 0;
    const cpu = share((cores * period) / quota);
    return {
      stats,
      cpu,
      cpuText: last ? `${Math.round(cpu * 100)}%` : "–",
      memory: share((stats.memory_current ?? 0) / stats.memory_max),
      memoryText: stats.memory_current === null ? "–" : bytes(stats.memory_current),
    };
  }
}

/** The changes of state that lose nothing. @param {Sandbox} sandbox @param {() => void} done */
export function lifecycleButtons(sandbox, done) {
  return (ACTIONS[sandbox.state] ?? []).map((action) =>
    button(action, () =>
      operate(path`/v1/sandboxes/${sandbox.id}:${action.toLowerCase()}`).finally(done),
    ),
  );
}

/** @param {Sandbox} sandbox @param {() => void} done */
function allButtons(sandbox, done) {
  const route = path`/v1/sandboxes/${sandbox.id}`;
  const hasMemory = hasVm(sandbox) || sandbox.state === "suspended";

  /** @param {string} verb @param {string} action @param {object} [options] */
  async function branch(verb, action, options) {
    const name = h("input", { placeholder: "Optional", maxLength: 252 });
    const submit = () =>
      call(`${route}:${action}`, { method: "POST", body: { name: name.value || null, ...options } });
    const reply = await form(`${verb} ${nameOf(sandbox)}`, verb, submit, field("Name", name));

    if (reply) location.hash = sandboxHref((await succeeded(reply)).sandbox_id, "branches");
  }
  async function stop() {
    const loss = h("p", {}, "Its processes end. Its disk stays.");
    if (await ask(`Stop ${nameOf(sandbox)}?`, "Stop", loss))
      await operate(`${route}:stop`).finally(done);
  }
  async function remove() {
    const loss = h("p", {}, "Its disk and its output go with it.");
    // Only the machine that sent the folder knows what has been pulled.
    const work =
      Boolean(sandbox.metadata?.["berth.workspace"]) &&
      h(
        "p",
        {},
        "It has a working folder, and any work there that was never pulled is lost. ",
        h("code", {}, `berth rm ${sandbox.id}`),
        " checks for such work first, on the machine that sent the folder.",
      );
    if (!(await ask(`Delete ${nameOf(sandbox)}?`, work ? "Delete anyway" : "Delete", loss, work)))
      return;
    await operate(route, undefined, "DELETE");
    location.hash = href("/sandboxes");
  }
  return [
    ...lifecycleButtons(sandbox, done),
    hasVm(sandbox) && button("Stop", stop),
    hasMemory && button("Snapshot", () => branch("Snapshot", "checkpoint")),
    hasMemory && button("Fork", () => branch("Fork", "fork", { unique_name: true })),
    button("Delete", remove, "danger"),
  ];
}

/** @param {Sandbox} sandbox */
function facts(sandbox) {
  const { effective_resources: size, origin_sandbox_id: origin } = sandbox;
  const metadata = Object.entries(sandbox.metadata ?? {});

  return h(
    "div",
    "facts",
    h("span", "mono", sandbox.id),
    sandbox.template && h("span", {}, plain(sandbox.template)),
    size && h("span", {}, `${size.vcpu} vCPU, ${bytes(size.disk_mib * MIB)} disk`),
    h("span", {}, "created ", when(sandbox.created_at)),
    origin && h("a", { href: sandboxHref(origin) }, "its origin"),
    sandbox.secrets.length > 0 && h("span", {}, `secrets: ${plain(sandbox.secrets.join(", "))}`),
    ...metadata.map(([key, value]) => h("span", "mono", plain(`${key}=${value}`, 80))),
    sandbox.state_message && h("span", "bad", plain(sandbox.state_message)),
  );
}

/** A figure, with the history of its share if it has one. @param {string} title */
function newTile(title) {
  const [figure, detail, chart] = [h("strong", {}, "–"), h("span", "muted"), h("div", "chart")];
  /** @type {number[]} */
  let shares = [];

  /** @param {string} [text] @param {string} [small] @param {number} [share] */
  function show(text = "–", small = "", share) {
    shares = share === undefined ? [] : [...shares, share].slice(-HISTORY);
    const left = 100 - ((shares.length - 1) * 100) / (HISTORY - 1);
    const points = shares.map(
      (each, i) => `${left + (i * 100) / (HISTORY - 1)}% ${96 - each * 96}%`,
    );

    fill(figure, text);
    fill(detail, small);
    chart.hidden = shares.length < 2;
    chart.style.clipPath = `polygon(${[`${left}% 100%`, ...points, "100% 100%"].join()})`;
  }
  show();
  const element = h(
    "div",
    "card tile",
    chart,
    h("h3", {}, title),
    h("div", {}, figure, " ", detail),
  );
  return { element, show };
}

/** @param {string} id */
function newUsageTiles(id) {
  const usage = new Usage(id);
  const tiles = ["CPU", "Memory", "Network", "Tasks"].map(newTile);
  const [cpu, memory, network, tasks] = tiles;

  /** @param {Sandbox} sandbox @param {AbortSignal} signal */
  async function update(sandbox, signal) {
    const now = await usage.sample(sandbox, signal);

    if (!now) return tiles.forEach((tile) => tile.show());
    const { stats } = now;
    cpu.show(now.cpuText, "", now.cpu);
    memory.show(now.memoryText, `of ${bytes(stats.memory_max)}`, now.memory);
    network.show(bytes(stats.network_rx_bytes), `in, ${bytes(stats.network_tx_bytes)} out`);
    tasks.show(`${stats.pids_current ?? "–"}`);
  }
  return { element: h("div", "tiles", ...tiles.map((tile) => tile.element)), update };
}

/** @param {HTMLElement} page @param {AbortSignal} signal @param {string} id */
export function sandboxPage(page, signal, id) {
  const [head, panes] = [h("div", "summary"), h("div")];
  const links = TABS.map(({ name, title }) => h("a", { href: sandboxHref(id, name) }, title));
  const tiles = newUsageTiles(id);
  const [headChanged, tabChanged] = [onChange(), onChange()];
  /** @type {Map<string, HTMLElement>} */
  const keptPanes = new Map();
  /** @type {Sandbox?} */
  let sandbox = null;
  let [tab, query, tabLifetime] = [TABS[0], new URLSearchParams(), new AbortController()];

  /** @param {string | false} blocked The state that keeps the tab from showing. */
  function openTab(blocked) {
    tabLifetime.abort();
    tabLifetime = new AbortController();
    for (const pane of [...panes.children])
      if (![...keptPanes.values()].some((kept) => kept === pane)) pane.remove();
    for (const [name, pane] of keptPanes) pane.hidden = name !== tab.name;
    if (keptPanes.has(tab.name)) return;

    const pane = panes.appendChild(h("div", "stack"));
    if (blocked)
      return fill(pane, card([], note(`The sandbox is ${blocked}. This tab needs it to run.`)));
    if (tab.kept) keptPanes.set(tab.name, pane);
    tab.show(pane, tab.kept ? signal : AbortSignal.any([signal, tabLifetime.signal]), id, query);
  }

  function drawTab() {
    if (!sandbox) return;
    const blocked = !!tab.needsGuest && sandbox.state !== "running" && sandbox.state;
    tabChanged([tab.name, `${query}`, blocked], () => openTab(blocked));
  }

  /** @param {Sandbox} shown */
  function drawHead(shown) {
    const title = h("h1", {}, h("span", {}, nameOf(shown)), badge(shown.state));
    const buttons = h("div", "actions", ...allButtons(shown, refresh));

    document.title = `${nameOf(shown)} · berth`;
    fill(head, h("div", "heading", title, buttons), facts(shown));
    if (!head.isConnected) page.append(head, tiles.element, h("nav", "tabs", ...links), panes);
  }

  const refresh = poll(page, signal, POLL_MS, async () => {
    /** @type {Sandbox} */
    const fresh = await call(path`/v1/sandboxes/${id}`, { signal });
    const { name, state, state_message, metadata, secrets } = (sandbox = fresh);

    headChanged([name, state, state_message, metadata, secrets], () => drawHead(fresh));
    drawTab();
    await tiles.update(fresh, signal);
  });

  /** @param {string | undefined} name @param {URLSearchParams} given */
  function showTab(name, given) {
    tab = TABS.find((each) => each.name === name) ?? TABS[0];
    query = given;
    links.forEach((link, i) => (link.ariaCurrent = TABS[i] === tab ? "page" : null));
    drawTab();
  }
  return { id, showTab };
}
