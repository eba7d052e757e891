// A shell in xterm.js, of release 3 (Debian 12) or 5.

import { call, fromBase64, KIB, MIB, path, toBase64, urlOf } from "./api.js";
import { button, card, fill, h, plain, problem } from "./dom.js";

/**
 * @typedef {object} Xterm
 * @property {number} cols
 * @property {number} rows
 * @property {(parent: HTMLElement) => void} open
 * @property {(text: string) => void} write
 * @property {(cols: number, rows: number) => void} resize
 * @property {() => void} reset
 * @property {() => void} focus
 * @property {() => void} dispose
 * @property {(listener: (text: string) => void) => void} [onData]
 * @property {(event: "data", listener: (text: string) => void) => void} [on]
 */

const SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"];
const SIGHUP = 1;
const INPUT_PIECE = 16 * KIB;
const SCROLLBAR_PIXELS = 16;
const WRITE_PIECE = 64 * KIB;
const WRITE_MS = 16;
const BACKLOG_LIMIT = 2 * MIB;

const OPTIONS = {
  rendererType: "dom",
  fontFamily: 'ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace',
  fontSize: 13,
  scrollback: 5000,
  theme: { background: "#10161c", foreground: "#d9e1e8", cursor: "#4fd1c5" },
  // A guest's hyperlinks lead nowhere.
  linkHandler: { activate() {} },
};

/**
 * xterm.js queues without a bound, so a flood loses its oldest part here.
 * @param {Xterm} terminal
 */
function pacedWriter(terminal) {
  let backlog = "";
  let resting = false;

  function flush() {
    resting = backlog !== "";
    if (!resting) return;
    terminal.write(backlog.slice(0, WRITE_PIECE));
    backlog = backlog.slice(WRITE_PIECE);
    setTimeout(flush, WRITE_MS);
  }
  return {
    /** @param {string} text */
    write(text) {
      backlog += text;
      if (backlog.length > BACKLOG_LIMIT) backlog = backlog.slice(-BACKLOG_LIMIT / 2);
      if (!resting) flush();
    },
    drop: () => void (backlog = ""),
  };
}

/** @param {Xterm} terminal @param {HTMLElement} box */
function fit(terminal, box) {
  const row = box.querySelector(".xterm-rows > div")?.getBoundingClientRect();

  if (!row?.width || !row.height) return;
  const cols = Math.floor(((box.clientWidth - SCROLLBAR_PIXELS) * terminal.cols) / row.width);
  const rows = Math.floor(box.clientHeight / row.height);
  terminal.resize(Math.max(cols, 2), Math.max(rows, 2));
}

/** @type {import("./sandbox.js").Tab} */
export function terminalTab(pane, signal, id) {
  /** @type {(new (options: object) => Xterm) | undefined} */
  const Terminal = Reflect.get(window, "Terminal");
  if (!Terminal) return fill(pane, problem("this build of berth has no working xterm.js"));

  const [box, status, tools] = [h("div", "screen"), h("span", "muted"), h("div", "actions")];
  const terminal = new Terminal(OPTIONS);
  const output = pacedWriter(terminal);
  /** @type {WebSocket?} */
  let socket = null;
  /** @type {{process: string, decoder: TextDecoder, lastEvent?: number}?} */
  let shell = null;

  /** @param {object} frame */
  function send(frame) {
    if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(frame));
  }
  const size = () => ({ cols: terminal.cols, rows: terminal.rows });

  /** @param {string} text */
  function type(text) {
    const bytes = new TextEncoder().encode(text);
    for (let at = 0; at < bytes.length; at += INPUT_PIECE)
      send({ type: "input", data_base64: toBase64(bytes.subarray(at, at + INPUT_PIECE)) });
  }

  /** @param {string} why */
  function showEnd(why) {
    fill(status, plain(why));
    fill(tools, shell && button("Reconnect", reconnect), button("New shell", start));
  }

  /** @param {import("./api.js").Command} command */
  function attach({ attach: { url, token } }) {
    let ending = "Disconnected";

    socket = new WebSocket(urlOf(url).href.replace(/^http/, "ws"));
    socket.onopen = () => send({ type: "attach", token, last_event_id: shell?.lastEvent });
    socket.onclose = () => showEnd(ending);
    socket.onmessage = ({ data }) => {
      /** @type {import("./api.js").Frame} */
      const frame = JSON.parse(data);

      if (frame.type === "attached") {
        fill(status, "Connected");
        send({ type: "resize", ...size() });
      } else if (frame.type === "process_exited") {
        ending = `The shell exited with ${frame.exit_code}`;
        shell = null;
      } else if (frame.type === "error") {
        ending = `Disconnected: ${frame.message}`;
      } else if (shell && frame.data_base64) {
        shell.lastEvent = frame.id;
        output.write(shell.decoder.decode(fromBase64(frame.data_base64), { stream: true }));
      }
    };
    terminal.focus();
  }

  /** @param {() => Promise<import("./api.js").Command>} open */
  function connect(open) {
    fill(status, "Connecting…");
    fill(tools);
    return open().then(attach, (error) => showEnd(error.message));
  }

  function start() {
    return connect(async () => {
      const body = { command: SHELL, pty: size(), stdin: true, env: { TERM: "xterm-256color" } };
      const command = await call(path`/v1/sandboxes/${id}/commands`, {
        method: "POST",
        body,
        signal,
      });

      shell = { process: command.process_id, decoder: new TextDecoder() };
      output.drop();
      terminal.reset();
      return command;
    });
  }

  function reconnect() {
    const route = path`/v1/sandboxes/${id}/processes/${shell?.process ?? ""}:attach`;
    return connect(() => call(route, { method: "POST", signal }));
  }

  function hangUp() {
    send({ type: "signal", signal: SIGHUP });
    if (socket) socket.onmessage = null;
    socket?.close();
  }

  fill(pane, card([h("h2", {}, "Shell"), status, tools], h("div", "terminal-frame", box)));
  terminal.open(box);
  fit(terminal, box);
  if (terminal.onData) terminal.onData(type);
  else terminal.on?.("data", type);

  const observer = new ResizeObserver(() => {
    fit(terminal, box);
    send({ type: "resize", ...size() });
  });
  observer.observe(box);
  addEventListener("pagehide", hangUp, { signal });
  signal.addEventListener("abort", () => {
    hangUp();
    output.drop();
    observer.disconnect();
    terminal.dispose();
  });
  void start();
}
