// The processes that commands started, and the output of one. Reading it leaves its stdin alone.

import { call, events, fromBase64, KIB, LIST_LIMIT, list, path } from "./api.js";
import {
  ask,
  badge,
  button,
  card,
  fill,
  h,
  plain,
  plainLines,
  poll,
  sandboxHref,
  table,
  when,
} from "./dom.js";

/**
 * @typedef {{process_id: string, pid: number, command: string[], user: string?,
 *   started_at: string?,
 *   state?: string, exit_code?: number, exit_status?: string, out_of_memory?: boolean}} Process
 */

const POLL_MS = 1500;
const DRAW_MS = 100;
const OUTPUT_LIMIT = 128 * KIB;
const RUN_LIMIT = 2000;
// Colours and cursor movements, then titles and links.
const SEQUENCES = /\x1b\[[0-?]{0,64}[ -/]?[@-~]|\x1b\][^\x07\x1b\n]{0,512}(\x07|\x1b\\)/g;

/** @param {Process} process */
function commandLine(process) {
  /** @param {string} word */
  const quoted = (word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return plain(process.command.map(quoted).join(" "));
}

/** @param {Process} process */
function outcome(process) {
  if (!process.state) return badge("running");
  if (process.out_of_memory) return badge("out of memory", "bad");
  if (process.exit_status === "timed_out") return badge("timed out", "bad");
  if (process.exit_status === "unknown") return badge("unknown", "warn");
  return badge(`exit ${process.exit_code}`, process.exit_code ? "bad" : "");
}

/** The end of a process's output, as runs of one stream each. */
class Tail {
  /** @type {{stream: string, text: string}[]} */
  runs = [];
  size = 0;
  cut = false;

  /** @param {string} stream @param {string} text */
  add(stream, text) {
    const last = this.runs.at(-1);

    if (last?.stream === stream) last.text += text;
    else this.runs.push({ stream, text });
    this.size += text.length;
    while (this.size > OUTPUT_LIMIT || this.runs.length > RUN_LIMIT) {
      const [first] = this.runs;
      const excess = this.runs.length > RUN_LIMIT ? Infinity : this.size - OUTPUT_LIMIT;

      this.size -= Math.min(excess, first.text.length);
      first.text = first.text.slice(excess);
      if (!first.text) this.runs.shift();
      this.cut = true;
    }
  }
}

/** @param {string} id @param {string} process @param {AbortSignal} signal */
function outputCard(id, process, signal) {
  const [text, status, body] = [h("pre", "output"), h("span", "muted"), h("div")];
  const close = h("a", { href: sandboxHref(id), className: "actions" }, "Close");
  /** @type {Record<string, TextDecoder | undefined>} */
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  const tail = new Tail();
  /** @type {number | undefined} */
  let after;
  let ending = "";
  let drawing = false;

  function draw() {
    const atEnd = text.scrollHeight - text.scrollTop - text.clientHeight < 24;
    const runs = tail.runs.map((run) =>
      h("span", run.stream, plainLines(run.text.replace(SEQUENCES, "").replace(/\r+\n?/g, "\n"))),
    );

    drawing = false;
    fill(text, ...runs);
    fill(status, ending || "Following", tail.cut && " · earlier output is left out");
    if (atEnd) text.scrollTop = text.scrollHeight;
  }

  /** @param {import("./api.js").Frame} frame */
  function take(frame) {
    const decoder = decoders[frame.type];

    after = frame.id ?? after;
    if (decoder)
      tail.add(frame.type, decoder.decode(fromBase64(frame.data_base64 ?? ""), { stream: true }));
    if (frame.type === "resync_required") tail.cut = true;
    if (frame.type === "process_exited")
      ending = frame.status === "unknown" ? "Its VM ended first" : `Exited with ${frame.exit_code}`;
    if (frame.type === "error") throw new Error(frame.message);
    if (!drawing) setTimeout(draw, DRAW_MS);
    drawing = true;
  }

  body.append(text);
  poll(body, signal, POLL_MS, async (recovered) => {
    if (ending) return;
    const route = path`/v1/sandboxes/${id}/processes/${process}/events`;
    for await (const frames of events(route, after, signal)) {
      recovered();
      frames.forEach(take);
    }
  });
  return card([h("h2", {}, "Output"), status, close], body);
}

/**
 * The newest, first. The API has the oldest first.
 * @param {string} route @param {AbortSignal} signal
 */
async function newestProcesses(route, signal) {
  /** @type {Process[]} */
  let kept = [];
  /** @type {Record<string, string>} */
  const query = { state: "all" };

  do {
    const page = await list(route, { query, signal });
    kept = [...kept, ...page.data].slice(-LIST_LIMIT - 1);
    query.cursor = page.next_cursor ?? "";
  } while (query.cursor);
  return kept.reverse();
}

/** @type {import("./sandbox.js").Tab} */
export function processesTab(pane, signal, id, query) {
  const route = path`/v1/sandboxes/${id}/processes`;
  const chosen = query.get("process");

  /** @param {Process} each */
  function link(each) {
    const href = sandboxHref(id, "processes", { process: each.process_id });
    const ariaCurrent = each.process_id === chosen ? "true" : null;
    return h("a", { href, ariaCurrent, title: commandLine(each) }, commandLine(each));
  }
  /** @param {Process} each */
  async function kill(each) {
    const command = h("p", "mono destination", commandLine(each));
    if (await ask(`Kill process ${each.pid}?`, "Kill", command))
      await call(route + path`/${each.process_id}:kill`, { method: "POST" }).finally(refresh);
  }
  /** @type {ReturnType<typeof table<Process>>} */
  const rows = table(
    [
      ["Command", "main mono", link],
      ["PID", "wide number muted", (each) => `${each.pid}`],
      ["User", "wide clip muted", (each) => plain(each.user ?? "root")],
      ["Started", "wide muted", (each) => when(each.started_at)],
      ["State", "", outcome],
      ["", "", (each) => !each.state && button("Kill", () => kill(each), "danger")],
    ],
    "No command has run here yet.",
    (each) => each.process_id,
  );

  rows.element.classList.toggle("short", !!chosen);
  fill(pane, card([], rows.element), chosen && outputCard(id, chosen, signal));
  const refresh = poll(pane, signal, POLL_MS, async () => {
    const found = await newestProcesses(route, signal);
    rows.show(found.slice(0, LIST_LIMIT), found.length > LIST_LIMIT);
  });
}
