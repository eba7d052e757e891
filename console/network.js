// A sandbox's network policy and log, and allowing what was refused.

import { ApiError, call, events, operate, path } from "./api.js";
import { ask, badge, button, bytes, card, fill, h, plain, poll, table, when } from "./dom.js";

/**
 * @typedef {{id: number, time: string, kind: string, verdict: string, host: string, port?: number,
 *   method?: string, path?: string, status?: number, rule?: string, why?: string, wanted?: string,
 *   hint?: string, secrets?: string[], sent?: number, received?: number, dropped?: number}} LogEntry
 * @typedef {{ip?: string, cidr?: string, domain?: string, wildcard_domain?: string,
 *   profile?: string, port?: number, methods?: string[], path?: string}} Destination
 * @typedef {{default_action: string, allow?: Destination[], deny?: Destination[]}} Egress
 */

const POLL_MS = 2000;
const DRAW_MS = 200;
const LOG_LIMIT = 500;
const RULES_SHOWN = 50;

/** @param {{methods?: string[], host: string, port?: number, path?: string}} place */
function placeText({ methods, host, port, path }) {
  const address = port ? `${host.includes(":") ? `[${host}]` : host}:${port}` : host;
  return plain(`${methods?.length ? `${methods.join(",")} ` : ""}${address}${path ?? ""}`);
}

/** @param {Egress} egress */
function policyView({ default_action, allow, deny }) {
  /** @param {Destination[] | undefined} rules @param {string} verb @param {string} tone */
  function badges(rules, verb, tone) {
    const all = rules ?? [];
    const shown = all.slice(0, RULES_SHOWN).map((rule) => {
      const host =
        rule.domain ?? rule.wildcard_domain ?? rule.ip ?? rule.cidr ?? rule.profile ?? "";
      return badge(`${verb} ${placeText({ ...rule, host })}`, tone);
    });
    return all.length > RULES_SHOWN ? [...shown, `and ${all.length - RULES_SHOWN} more`] : shown;
  }
  return [
    ...badges(allow, "allow", "good"),
    ...badges(deny, "deny", "bad"),
    badge(`${default_action} by default`),
  ];
}

/** @param {LogEntry} entry */
function details({ status, sent, received, secrets, why, rule, hint }) {
  const parts = [
    status,
    sent !== undefined && `${bytes(sent)} out, ${bytes(received ?? 0)} in`,
    secrets?.length && `with ${secrets.join(", ")}`,
    why ?? rule,
    hint,
  ];
  return plain(parts.filter(Boolean).join(" · "));
}

/** @type {import("./sandbox.js").Tab} */
export function networkTab(pane, signal, id) {
  const route = path`/v1/sandboxes/${id}`;
  const policy = h("div", "rules");
  const onlyRefused = h("input", { type: "checkbox" });
  /**
   * Those allowed from this page, with the newest entry at the time.
   * @type {Map<string, number>}
   */
  const granted = new Map();
  /** @type {LogEntry[]} */
  let log = [];
  let [cut, drawing] = [false, false];

  /**
   * The guest chose the destination, and its traffic moves the rows: so ask.
   * @param {string} destination
   */
  async function allow(destination) {
    const shown = h("p", "mono destination", plain(destination, Infinity));
    if (!(await ask("Let this sandbox reach", "Allow", shown))) return;
    await operate(`${route}/network-policy:allow`, { destination });
    granted.set(destination, log.at(-1)?.id ?? 0);
    refreshPolicy();
    draw();
  }

  /** @param {LogEntry} each */
  function place(each) {
    if (each.kind === "gap") return `${each.dropped ?? "Earlier"} entries were not kept`;
    const text = placeText({ ...each, methods: each.method ? [each.method] : [] });
    return h("span", { title: text }, text);
  }
  /** @type {ReturnType<typeof table<LogEntry>>} */
  const rows = table(
    [
      ["Time", "wide muted", (each) => when(each.time)],
      ["Verdict", "", (each) => badge(each.verdict)],
      ["Kind", "wide muted", (each) => plain(each.kind)],
      ["Destination", "main mono", place],
      ["Details", "wide clip muted", (each) => h("span", { title: details(each) }, details(each))],
      ["", "", ({ wanted }) => wanted && button("Allow", () => allow(wanted))],
    ],
    "Nothing is logged yet.",
    (each) => each.id,
  );

  function draw() {
    const shown = log
      .filter((each) => !onlyRefused.checked || ["refused", "dropped"].includes(each.verdict))
      .map((each) =>
        each.id <= (granted.get(each.wanted ?? "") ?? -1) ? { ...each, wanted: "" } : each,
      );

    drawing = false;
    rows.show(shown.reverse(), cut);
  }

  onlyRefused.onchange = () => {
    draw();
    rows.settle();
  };
  fill(
    pane,
    card([h("h2", {}, "Policy"), policy]),
    card([h("h2", {}, "Log"), h("label", "actions", onlyRefused, "Only refused")], rows.element),
  );
  const refreshPolicy = poll(pane, signal, POLL_MS, async () => {
    const found = await call(`${route}/network-policy`, { signal }).catch((error) => {
      if (error instanceof ApiError && error.status === 404) return null;
      throw error;
    });
    fill(policy, ...policyView(found?.egress ?? { default_action: "deny" }));
  });
  poll(pane, signal, POLL_MS, async (recovered) => {
    for await (const entries of events(`${route}/network-log`, log.at(-1)?.id, signal)) {
      recovered();
      cut ||= log.length + entries.length > LOG_LIMIT;
      log = [...log, ...entries].slice(-LOG_LIMIT);
      if (!drawing) setTimeout(draw, DRAW_MS);
      drawing = true;
    }
  });
}
