// Signing in, and the page for each address. A page lives until its signal aborts.

import { ApiError, call, session } from "./api.js";
import { branchesPage } from "./branches.js";
import { button, field, fill, h, href, note, plain, problem } from "./dom.js";
import { sandboxesPage, secretsPage, templatesPage } from "./lists.js";
import { sandboxPage } from "./sandbox.js";

const top = /** @type {HTMLElement} */ (document.getElementById("top"));
const main = /** @type {HTMLElement} */ (document.getElementById("page"));
const HEADER_VALUE = /^[!-~]*$/;

const PAGES = [
  { name: "sandboxes", title: "Sandboxes", show: sandboxesPage },
  { name: "branches", title: "Branches", show: branchesPage },
  { name: "templates", title: "Templates", show: templatesPage },
  { name: "secrets", title: "Secrets", show: secretsPage },
];

let lifetime = new AbortController();
/**
 * It outlasts a change of tab, and so does its terminal.
 * @type {ReturnType<typeof sandboxPage>?}
 */
let sandbox = null;

function newPage() {
  const element = h("div", "stack");

  lifetime.abort();
  lifetime = new AbortController();
  sandbox = null;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(main, element);
  return element;
}

function brand() {
  return h("a", { className: "brand", href: href("/sandboxes") }, "berth");
}

/** @param {string} [refusal] */
function askForToken(refusal) {
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const project = h("input", { value: session.project(), placeholder: "The token's own" });
  const form = h(
    "form",
    "card sign-in",
    h("h1", {}, "Sign in"),
    h(
      "p",
      "muted",
      "Run ",
      h("code", {}, "berth console"),
      ", or paste a token. Only this tab keeps it.",
    ),
    refusal && problem(refusal),
    field("Token", token),
    field("Project", project),
    h("button", "primary", "Sign in"),
  );

  form.onsubmit = (event) => {
    event.preventDefault();
    signIn(token.value.trim(), project.value.trim());
  };
  session.set("", session.project());
  document.title = "Sign in · berth";
  fill(top, brand());
  fill(newPage(), form);
  token.focus();
}

/** @param {string} token @param {string} project */
function signIn(token, project) {
  if (!HEADER_VALUE.test(token + project))
    return askForToken("a token or a project's name has only ASCII, and no spaces");
  session.set(token, project);
  if (!token) return askForToken();

  const about = h("span", "muted wide");
  fill(
    top,
    brand(),
    h("nav", {}, ...PAGES.map(({ name, title }) => h("a", { href: href(`/${name}`) }, title))),
    h(
      "div",
      "account",
      about,
      project && h("span", "badge", plain(project)),
      button("Sign out", () => askForToken(), "quiet"),
    ),
  );
  call("/v1/server").then(
    (server) => fill(about, `${server.version} · ${server.vmm}, ${server.accel}`),
    (error) => {
      // The project is unknown, or not the token's.
      if (error instanceof ApiError && [400, 403, 404].includes(error.status))
        askForToken(error.message);
    },
  );
  sandbox = null;
  showPage();
}

function showPage() {
  const [, route, search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [name, id, tab] = route.split("/");
  const query = new URLSearchParams(search);
  const page = PAGES.find((each) => each.name === (name || "sandboxes"));

  for (const link of top.querySelectorAll("nav a"))
    link.ariaCurrent = link.textContent === page?.title ? "page" : null;
  if (name === "sandboxes" && id) {
    if (sandbox?.id !== id) sandbox = sandboxPage(newPage(), lifetime.signal, id);
    return sandbox.showTab(tab, query);
  }
  document.title = `${page?.title ?? "Not found"} · berth`;
  if (page) page.show(newPage(), lifetime.signal, query);
  else fill(newPage(), note("The console has no such page."));
}

/** `berth console` passes the token in the fragment, which must not stay in the address. */
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));

  if (!given.has("token")) return false;
  history.replaceState(null, "", location.pathname + href("/sandboxes"));
  signIn(given.get("token") ?? "", given.get("project") ?? "");
  return true;
}

session.onRefused = askForToken;
addEventListener("hashchange", () => takeToken() || (session.token() && showPage()));
if (!takeToken()) signIn(session.token(), session.project());
