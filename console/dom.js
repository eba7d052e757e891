// Elements, formats and the widgets that pages share.
//
// Nothing in the console parses HTML: strings become text nodes. What a guest or another client
// wrote also goes through plain() or plainLines(), which bound it and show what would be invisible.

/** @typedef {Node | string | false | null | undefined} Child */

const NAME_LIMIT = 300;
const TOAST_MS = 8000;
const HELD_LIMIT = 2000;
const SETTLE_MS = 300;
// Controls, line separators, and the marks that reorder or hide text.
const INVISIBLE = /[\p{Cc}\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/gu;

/** @param {string} character */
function escaped(character) {
  const code = character.charCodeAt(0).toString(16);
  return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
}

/** One line. @param {string} text */
export function plain(text, limit = NAME_LIMIT) {
  return text.slice(0, limit).replace(INVISIBLE, escaped) + (text.length > limit ? "…" : "");
}

/** Keeps lines and tabs; the caller bounds it. @param {string} text */
export function plainLines(text) {
  return text
    .replaceAll("\r\n", "\n")
    .replace(INVISIBLE, (found) => ("\n\t".includes(found) ? found : escaped(found)));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class.
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);

  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/** @param {string} route @param {Record<string, string>} [query] */
export function href(route, query) {
  return `#${route}${query ? `?${new URLSearchParams(query)}` : ""}`;
}

/** @param {string} id @param {string} [tab] @param {Record<string, string>} [query] */
export function sandboxHref(id, tab = "processes", query) {
  return href(`/sandboxes/${encodeURIComponent(id)}/${tab}`, query);
}

/** @param {number} count */
export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  const value = count / 1024 ** power;

  return `${value.toFixed(power && value < 10 ? 1 : 0)} ${units[power]}`;
}

/** The time if it is today, or else the date. @param {string | null | undefined} time */
export function when(time) {
  const date = new Date(time ?? NaN);

  if (Number.isNaN(date.getTime())) return "–";
  const text =
    date.toDateString() === new Date().toDateString()
      ? date.toLocaleTimeString([], { hourCycle: "h23" })
      : date.toLocaleDateString([], { dateStyle: "medium" });
  return h("time", { dateTime: date.toISOString(), title: date.toLocaleString() }, text);
}

/** As the CLI shows it. @param {string} id */
export function shortId(id) {
  return id.slice(-12);
}

/** @param {{id: string, name: string?}} thing */
export function nameOf(thing) {
  return plain(thing.name || shortId(thing.id));
}

/** @type {Record<string, string>} */
const TONES = {
  running: "good",
  allowed: "good",
  added: "good",
  paused: "warn",
  changed: "warn",
  cut: "warn",
  dropped: "warn",
  suspended: "info",
  failed: "bad",
  refused: "bad",
  deleted: "bad",
};

/** @param {string} word */
export function badge(word, tone = Object.hasOwn(TONES, word) ? TONES[word] : "") {
  return h("span", `badge ${tone}`, plain(word));
}

/** @param {Child[]} children */
export function note(...children) {
  return h("p", "note", ...children);
}

/** @param {unknown} error */
export function problem(error) {
  const text = plain(error instanceof Error ? error.message : String(error), 1000);
  return h("p", { className: "problem", role: "alert" }, text);
}

/** @param {unknown} error */
export function toast(error) {
  const element = problem(error);

  document.getElementById("toasts")?.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/**
 * It is disabled while its action runs, and reports a failure.
 * @param {string} label @param {() => unknown} action
 */
export function button(label, action, className = "") {
  const element = h("button", { type: "button", className }, label);

  element.onclick = async () => {
    element.disabled = true;
    try {
      await action();
    } catch (error) {
      toast(error);
    }
    element.disabled = false;
  };
  return element;
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  return h("label", "field", h("span", {}, label), control);
}

/**
 * A modal form. It stays open, with what was typed, for as long as `submit` fails.
 * @template Result
 * @param {string} title @param {string} verb @param {() => Promise<Result>} submit
 * @param {Child[]} content
 * @returns {Promise<Result | undefined>} Undefined if it was cancelled.
 */
export function form(title, verb, submit, ...content) {
  const dialog = h("dialog");
  const cancel = button("Cancel", () => dialog.close());
  const confirm = h("button", "primary", verb);
  const buttons = h("div", "actions", cancel, confirm);
  const element = h("form", {}, h("h2", {}, title), ...content, buttons);
  /** @type {Result | undefined} */
  let result;

  element.onsubmit = async (event) => {
    event.preventDefault();
    element.querySelector(".problem")?.remove();
    // A request that is on its way cannot be taken back.
    cancel.disabled = confirm.disabled = true;
    try {
      result = await submit();
      dialog.close();
    } catch (error) {
      buttons.before(problem(error));
    }
    cancel.disabled = confirm.disabled = false;
  };
  dialog.oncancel = () => !cancel.disabled;
  dialog.append(element);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(result);
    };
  });
}

/** A modal question. @param {string} title @param {string} verb @param {Child[]} content */
export async function ask(title, verb, ...content) {
  return (await form(title, verb, async () => true, ...content)) ?? false;
}

/** @param {Child[]} head @param {Child[]} body */
export function card(head, ...body) {
  return h("section", "card", head.length > 0 && h("header", {}, ...head), ...body);
}

/**
 * A table that keeps the rows whose items have not changed, and so the focus and the selection.
 *
 * While the pointer is on it no row moves, so that a click hits what it was aimed at. New rows go
 * to the end, and those that are gone stay, disabled.
 * @template Item
 * @param {[title: string, className: string, cell: (item: Item) => Child][]} columns
 * @param {string} empty What to say if there are no items.
 * @param {(item: Item) => unknown} idOf What stays the same when an item changes.
 */
export function table(columns, empty, idOf = JSON.stringify) {
  const titles = columns.map(([title, className]) => h("th", className, title));
  const body = h("tbody");
  const grid = h("table", { hidden: true }, h("thead", {}, h("tr", {}, ...titles)), body);
  const foot = note("Loading…");
  /** @type {Map<unknown, {text: string, row: HTMLElement}>} */
  let shown = new Map();
  let latest = shown;
  let isPointedAt = false;

  /** @param {Item} item */
  const newRow = (item) =>
    h("tr", {}, ...columns.map(([, className, cell]) => h("td", className, cell(item))));

  /** @param {boolean} holdsStill */
  function arrange(holdsStill) {
    shown = holdsStill ? new Map([...new Map([...shown, ...latest])].slice(0, HELD_LIMIT)) : latest;
    for (const [id, { row }] of shown) row.inert = !latest.has(id);

    const wanted = new Set([...shown.values()].map(({ row }) => row));
    for (const row of [...body.rows]) if (!wanted.has(row)) row.remove();
    let next = body.firstChild;
    for (const row of wanted) {
      if (row === next) next = row.nextSibling;
      else body.insertBefore(row, next);
    }
    grid.hidden = shown.size === 0;
  }

  /** @param {Item[]} items @param {boolean} more Whether some were left out. */
  function show(items, more = false) {
    latest = new Map(
      items.map((item) => {
        const [id, text] = [idOf(item), JSON.stringify(item)];
        const known = shown.get(id);
        return [id, known?.text === text ? known : { text, row: newRow(item) }];
      }),
    );
    arrange(isPointedAt);
    foot.hidden = items.length > 0 && !more;
    foot.textContent = more ? `Only ${items.length} are shown.` : empty;
  }

  /** Puts the rows in order now, as after the user has changed a filter. */
  const settle = () => arrange(false);

  grid.onpointerenter = () => (isPointedAt = true);
  grid.onpointerleave = () => {
    isPointedAt = false;
    // A finger leaves before its click is delivered.
    setTimeout(() => arrange(isPointedAt), SETTLE_MS);
  };
  return { element: h("div", "table", grid, foot), show, settle };
}

/** A function that runs `draw` only when its value differs from the last. */
export function onChange() {
  let last = "";

  return (/** @type {unknown} */ value, /** @type {() => void} */ draw) => {
    const key = JSON.stringify([value]);
    if (key !== last) draw();
    last = key;
  };
}

/**
 * Runs `step` again and again until the signal aborts, resting while the tab is hidden. Its latest
 * failure shows at the top of `parent`. The function that is returned cuts the pause short.
 * @param {Element} parent @param {AbortSignal} signal @param {number} pauseMs
 * @param {(recovered: () => void) => Promise<unknown>} step
 */
export function poll(parent, signal, pauseMs, step) {
  /** @type {Element | undefined} */
  let shown;
  let wake = () => {};
  const recovered = () => shown?.remove();

  async function loop() {
    for (let first = true; !signal.aborted; first = false) {
      const woken = new Promise((resolve) => (wake = () => resolve(null)));
      try {
        if (first || !document.hidden) await step(recovered).then(recovered);
      } catch (error) {
        recovered();
        if (!signal.aborted) parent.prepend((shown = problem(error)));
      }
      await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pauseMs))]);
    }
  }
  void loop();
  return () => wake();
}

/**
 * Fills an element with what `load` makes, or with why it failed.
 * @param {Element} element @param {() => Promise<Child[]>} load
 */
export function fillLater(element, load, waiting = "Loading…") {
  fill(element, note(waiting));
  load().then(
    (children) => fill(element, ...children),
    (error) => fill(element, problem(error)),
  );
  return element;
}
