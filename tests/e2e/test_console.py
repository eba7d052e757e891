"""The web console, in Chromium, against real sandboxes.

With BERTH_TEST_SCREENSHOTS=FOLDER each page is saved there, wide and light, and narrow and dark.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import scaled, wait_until
from harness.settings import NESTED
from playwright.sync_api import expect, sync_playwright

WIDE, NARROW = {"width": 1200, "height": 760}, {"width": 390, "height": 800}
MARKUP = "<img src=x onerror=window.hacked=1>"
PAGE = f"<!doctype html><script>window.hacked=1</script>{MARKUP}"
SECRET = "a-value-that-stays-on-the-host"
# As the guest has each name, and as the console shows it.
NAMES = {
    MARKUP: MARKUP,
    "a #token=x&path=%2F+?'\"": "a #token=x&path=%2F+?'\"",
    "two\nlines\x1b[2J": r"two\x0alines\x1b[2J",
    "photo\u202egnp.exe": r"photo\u202egnp.exe",
    "w" * 255: "w" * 255,
}


@pytest.fixture(scope="module")
def server(make_module_server):
    return make_module_server()


@pytest.fixture(scope="module")
def agent(server):
    body = {"value": SECRET, "hosts": ["api.example.test"], "query_parameters": ["key"]}
    server.api.checked("PUT", "/v1/secrets/MODEL_KEY", json=body)
    return server.api.create(name="agent", secrets=["MODEL_KEY"])


@pytest.fixture(scope="module")
def browser():
    if NESTED:
        pytest.skip("Chromium is too slow for the emulated host")
    chromium = shutil.which("chromium")
    assert chromium, "install chromium"
    expect.set_options(timeout=scaled(30) * 1000)
    # Whatever Chromium wants of its own, it resolves no name.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, server):
    """Fails a test in which a script throws, the CSP blocks something, or a guest's markup ran."""
    with browser.new_context(viewport=WIDE, base_url=f"{server.url}/console/") as context:
        context.set_default_timeout(scaled(30) * 1000)
        page = context.new_page()
        faults, logged, urls = [], [], []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: logged.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        assert not faults
        assert not [text for text in logged if "Content Security Policy" in text]
        assert not [url for url in urls if server.url not in url or server.token in url]
        assert page.evaluate("window.hacked") is None
        assert page.locator("body img, body script, body iframe").count() == 0
        assert not context.cookies()


@pytest.fixture
def visit(page, server):
    def go(route):
        page.goto(f"#token={server.token}")
        page.wait_for_url("**/#/sandboxes")
        page.goto(f"#{route}")

    return go


def check_layout(page, name):
    folder = os.environ.get("BERTH_TEST_SCREENSHOTS")
    for size, scheme in ((NARROW, "dark"), (WIDE, "light")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        if folder:
            page.screenshot(path=Path(folder, f"{name}-{size['width']}.png"))


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def follow(scope, name):
    scope.get_by_role("link", name=name, exact=True).click()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def write(api, sandbox, path, content):
    query = {"path": path, "parents": "true"}
    api.checked("PUT", f"/v1/sandboxes/{sandbox}/files/content", params=query, data=content)


def test_the_token_leaves_the_address_and_stays_in_the_tab(page, server, agent):
    page.goto(f"/console/#token={server.token}")
    expect(row(page, "agent")).to_be_visible()
    assert server.token not in page.url
    assert page.evaluate("localStorage.length") == 0
    page.reload()
    expect(row(page, "agent")).to_be_visible()
    press(page, "Sign out")
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    assert server.token not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_missing_or_refused_token_is_asked_for(page, server, agent):
    page.goto("/")
    page.get_by_label("Token", exact=True).fill("wrong")
    press(page, "Sign in")
    expect(page.locator(".sign-in").get_by_role("alert")).to_be_visible()
    check_layout(page, "sign-in")
    page.get_by_label("Token", exact=True).fill(server.token)
    press(page, "Sign in")
    expect(row(page, "agent")).to_be_visible()


def test_a_project_shows_only_its_own(page, server, agent):
    server.api.checked("PUT", "/v1/projects/other", json={})
    page.goto(f"#token={server.token}&project=other")
    expect(page.get_by_text("No sandboxes.")).to_be_visible()


def test_a_sandbox_is_made_watched_and_deleted(page, visit, api, agent):
    visit("/sandboxes")
    press(page, "New sandbox")
    page.get_by_label("Name").fill(MARKUP)
    press(page, "Create")
    expect(page.locator("h1")).to_have_text(f"{MARKUP}running")
    expect(page.locator(".tile", has_text="Memory")).to_contain_text(re.compile(r"\d MiB of"))
    made = next(each["id"] for each in api.sandboxes() if each["name"] == MARKUP)

    follow(page, "Sandboxes")
    expect(row(page, "agent")).to_contain_text(re.compile(r"\d%\d+ MiB"))
    press(row(page, MARKUP), "Pause")
    expect(row(page, MARKUP)).to_contain_text("paused")
    check_layout(page, "sandboxes")
    page.get_by_label("Filter").fill("paused")
    expect(row(page, "agent")).to_have_count(0)

    follow(page, MARKUP)
    expect(page.get_by_text("No command has run here yet")).to_be_visible()
    follow(page, "Files")
    expect(page.get_by_text("The sandbox is paused")).to_be_visible()
    api.act(made, "wake")
    expect(row(page, "etc")).to_be_visible()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(row(page, "agent")).to_be_visible()
    assert made not in [each["id"] for each in api.sandboxes()]


def test_deleting_a_sandbox_with_a_working_folder_warns_of_its_work(page, visit, server, tmp_path):
    box = server.berth("create", "--workspace", tmp_path).stdout.strip()
    visit(f"/sandboxes/{box}")
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("never pulled is lost")
    press(page.get_by_role("dialog"), "Delete anyway")
    wait_until(lambda: box not in [each["id"] for each in server.api.sandboxes()], "its end")


def test_the_terminal(page, visit, api, agent):
    screen = page.locator(".xterm-rows")

    def run(line, wanted):
        screen.click(force=True)
        page.keyboard.type(f"{line}\n")
        expect(screen).to_contain_text(wanted)

    def shells():
        return [p for p in api.get(f"/v1/sandboxes/{agent}/processes")["data"] if p["pty"]]

    visit(f"/sandboxes/{agent}/terminal")
    expect(screen).to_contain_text("#")
    run(rf"x=6; printf '\e]0;title\a{MARKUP}\303\251%s\n' $((x*7))", f"{MARKUP}é42")
    assert page.title() == "agent · berth"
    run("ls --color /; echo cols=$COLUMNS", re.compile(r"cols=1\d\d"))
    check_layout(page, "terminal")

    follow(page, "Files")
    page.set_viewport_size(NARROW)
    follow(page, "Terminal")
    run("echo $x,$(stty size)", re.compile(r"6,\d+\s[34]\d"))
    page.set_viewport_size(WIDE)

    api.act(agent, "suspend")
    expect(page.get_by_text("Disconnected")).to_be_visible()
    api.act(agent, "wake")
    press(page, "Reconnect")
    expect(page.get_by_text("Connected", exact=True)).to_be_visible()
    run("echo still$x; exit 3", "still6")
    expect(page.get_by_text("The shell exited with 3")).to_be_visible()

    press(page, "New shell")
    expect(screen).not_to_contain_text("still6")
    expect(screen).to_contain_text("#")
    follow(page, "Sandboxes")
    wait_until(lambda: not shells(), "the shell to be hung up")


def test_processes_and_their_output(page, visit, api, agent):
    api.run(agent, ["seq", "200000"])
    script = rf"printf '\033[31m{PAGE}\033[0m\377\a\n'; echo oops >&2; read line; sleep 600"
    api.command(agent, script, detach=True)
    output = page.locator("pre.output")

    visit(f"/sandboxes/{agent}/processes")
    row(page, "sleep 600").get_by_role("link").click()
    expect(output.locator(".stdout")).to_have_text(f"{PAGE}\ufffd\\x07")
    expect(output.locator(".stderr")).to_have_text("oops")
    check_layout(page, "processes")
    press(row(page, "sleep 600"), "Kill")
    press(page.get_by_role("dialog"), "Kill")
    expect(page.get_by_text("Exited with 137")).to_be_visible()

    follow(page, "seq 200000")
    expect(page.get_by_text("Exited with 0 · earlier output is left out")).to_be_visible()
    text = output.text_content()
    assert text.endswith("199999\n200000\n")
    assert len(text) <= 128 << 10


def test_rows_hold_still_under_the_pointer_and_kill_names_its_command(page, visit, api, agent):
    def running():
        return [each["command"] for each in api.get(f"/v1/sandboxes/{agent}/processes")["data"]]

    api.command(agent, ["sleep", "701"], detach=True)
    visit(f"/sandboxes/{agent}/processes")
    kill = row(page, "sleep 701").get_by_role("button", name="Kill")
    kill.hover()
    place = kill.bounding_box()
    api.command(agent, ["sleep", "702"], detach=True)
    expect(row(page, "sleep 702")).to_have_count(1)
    assert kill.bounding_box()["y"] == place["y"]
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("dialog")).to_contain_text("sleep 701")
    assert ["sleep", "701"] in running()
    press(page.get_by_role("dialog"), "Kill")
    expect(row(page, "sleep 701")).to_contain_text("exit 137")
    assert ["sleep", "702"] in running()
    page.mouse.move(0, 0)
    expect(page.locator("tbody tr").first).to_contain_text("sleep 702")


def test_an_upload_asks_before_it_replaces_a_file_that_the_listing_lacks(page, visit, api, agent):
    dialog = page.get_by_role("dialog")

    def upload(name):
        file = {"name": name, "mimeType": "text/plain", "buffer": b"mine"}
        page.locator("input[type=file]").set_input_files(file)
        expect(dialog).to_contain_text(f"Replace {name}?")

    def overtake(route):
        write(api, agent, "/srv/drop/y", "the agent's")
        route.continue_()

    api.output(agent, "mkdir -p /srv/drop")
    visit(f"/sandboxes/{agent}/files?path=/srv/drop")
    expect(page.get_by_text("This folder is empty")).to_be_visible()
    write(api, agent, "/srv/drop/x", "the agent's")
    upload("x")
    press(dialog, "Cancel")
    expect(row(page, "11 B")).to_be_visible()

    page.route("**/files/content?*", overtake, times=1)
    upload("y")
    assert api.output(agent, "cat /srv/drop/[xy]") == "the agent's" * 2
    press(dialog, "Replace")
    expect(row(page, "4 B")).to_be_visible()
    assert api.output(agent, "cat /srv/drop/[xy]") == "the agent'smine"


def test_a_name_that_is_in_use_or_blank_is_refused_and_kept(page, visit, api, agent):
    dialog = page.get_by_role("dialog")
    before = len(api.sandboxes())
    for route, opener, verb in [
        ("/sandboxes", "New sandbox", "Create"),
        (f"/sandboxes/{agent}/processes", "Fork", "Fork"),
    ]:
        visit(route)
        press(page, opener)
        for name, complaint in ("agent", "already"), ("   ", "only spaces"):
            dialog.get_by_label("Name").fill(name)
            press(dialog, verb)
            expect(dialog.get_by_role("alert")).to_contain_text(complaint)
            expect(dialog.get_by_label("Name")).to_have_value(name)
        press(dialog, "Cancel")
    assert len(api.sandboxes()) == before


def test_files_stay_text(page, visit, api, agent):
    for name in NAMES:
        write(api, agent, f"/srv/odd/{name}", f"{len(name)} {PAGE}")
    write(api, agent, "/srv/odd/page.html", PAGE)
    write(api, agent, "/srv/odd/binary", b"\0\1\2")
    write(api, agent, "/srv/odd/long", b"line\n" * 40000)
    api.output(agent, "cd /srv/odd; mkfifo pipe; ln -s /etc to-folder; ln -s page.html to-file")

    visit(f"/sandboxes/{agent}/files")
    page.get_by_role("link", name="srv").click()
    page.get_by_role("link", name="odd").click()
    expect(row(page, "binary")).to_be_visible()
    check_layout(page, "files")
    contents = {shown: f"{len(name)} {PAGE}" for name, shown in NAMES.items()} | {
        "binary": "This file is not text",
        "long": "Only the first 128 KiB",
        "pipe": "a device, a pipe or a socket",
        "to-folder": "passwd",
        "to-file": PAGE,
    }
    for name, wanted in contents.items():
        page.get_by_role("link", name=name, exact=True).dispatch_event("click")
        expect(page.locator("main")).to_contain_text(wanted)
        page.go_back()

    upload = {"name": "new one", "mimeType": "text/plain", "buffer": b"sent"}
    expect(row(page, "binary")).to_be_visible()
    page.locator("input[type=file]").set_input_files(upload)
    expect(row(page, "new one")).to_contain_text("4 B")

    follow(page, "page.html")
    expect(page.locator("pre")).to_have_text(PAGE)
    with page.expect_download() as saved:
        press(page, "Download")
    assert saved.value.suggested_filename == "page.html"
    assert saved.value.path().read_text() == PAGE

    page.goto(f"#/sandboxes/{agent}/files?path=/missing")
    expect(page.get_by_role("alert")).to_contain_text("/missing")


def test_branches_and_diffs(page, visit, api, agent):
    before = (
        "def total(items):\n    prices = [item.price for item in items]\n    return sum(prices)\n"
    )
    write(api, agent, "/srv/shop/cart.py", before)
    visit(f"/sandboxes/{agent}/branches")
    press(page, "Fork")
    page.get_by_label("Name").fill("fix-totals")
    press(page.get_by_role("dialog"), "Fork")
    expect(page.locator("h1")).to_have_text("fix-totalsrunning")
    child = next(each["id"] for each in api.sandboxes() if each["name"] == "fix-totals")
    write(api, child, "/srv/shop/cart.py", before.replace(".price", ".price * item.count"))
    write(api, child, f"/srv/shop/{MARKUP}", f"{PAGE}\n")

    follow(page.locator(".tree ul ul .relative", has_text="fix-totals"), "Diff")
    expect(row(page, MARKUP)).to_contain_text("added")
    press(page, f"/srv/shop/{MARKUP}")
    expect(page.locator(".patch .plus")).to_have_text(f"+{PAGE}")
    press(page, "/srv/shop/cart.py")
    expect(page.locator(".patch .plus")).to_contain_text("item.price * item.count")
    expect(page.locator(".patch .minus")).to_have_count(1)
    check_layout(page, "branches")

    follow(page.locator("#top"), "Branches")
    expect(page.locator("h1")).to_have_text("Branches")
    expect(page.locator(".relative")).to_have_count(3)
    api.delete(child)
    expect(page.locator(".relative", has_text="fix-totals")).to_have_count(0)


def test_a_snapshot_a_rollback_and_a_stop(page, visit, api):
    box = api.create(name="draft")
    api.output(box, "echo kept >/note")
    visit(f"/sandboxes/{box}/branches")
    press(page, "Snapshot")
    page.get_by_label("Name").fill("good")
    press(page.get_by_role("dialog"), "Snapshot")
    snapshot = page.locator(".relative.snapshot", has_text="good")
    expect(snapshot).to_contain_text("snapshot")

    api.output(box, "echo spoilt >/note")
    press(snapshot, "Roll back")
    with page.expect_response("**/*:rollback"):
        press(page.get_by_role("dialog"), "Roll back")
    wait_until(lambda: api.sandbox(box)["state"] == "running", "the rollback")
    assert api.output(box, "cat /note") == "kept\n"

    press(page, "Stop")
    press(page.get_by_role("dialog"), "Stop")
    expect(page.locator("h1")).to_have_text("draftstopped")
    api.delete(box)


def test_a_rollback_on_a_forks_page_is_of_the_fork(page, visit, api):
    parent = api.create(name="elder")
    (child,) = api.fork(api.snapshot(parent, name="shared"), name="younger")
    for box in parent, child:
        api.output(box, "touch /since")
    snapshot, dialog = page.locator(".snapshot", has_text="shared"), page.get_by_role("dialog")

    visit(f"/sandboxes/{child}/branches")
    press(snapshot, "Roll back")
    expect(dialog).to_contain_text("Roll younger back to shared?")
    with page.expect_response("**/*:rollback"):
        press(dialog, "Roll back")
    assert [api.run(box, "test -e /since").exit_code for box in (parent, child)] == [0, 1]

    follow(page.locator("#top"), "Branches")
    expect(page.locator("h1")).to_have_text("Branches")
    press(snapshot, "Roll back")
    expect(dialog).to_contain_text("Roll elder back to shared?")
    press(dialog, "Cancel")
    for box in parent, child:
        api.delete(box)


def test_a_refusal_is_logged_and_allowed(page, visit, api, agent):
    visit(f"/sandboxes/{agent}/network")
    expect(page.get_by_text("Nothing is logged yet")).to_be_visible()
    # The gateway refuses it without a lookup, and it is not tried again once it is allowed.
    api.run(agent, ["bash", "-c", "exec 3<>/dev/tcp/db.example.test/5432; echo >&3; read -t 5 <&3"])
    refusal = row(page, "db.example.test:5432")
    expect(refusal).to_contain_text("refused")
    check_layout(page, "network")

    press(refusal, "Allow")
    expect(page.get_by_role("dialog")).to_contain_text("db.example.test:5432")
    press(page.get_by_role("dialog"), "Allow")
    expect(page.locator(".rules")).to_contain_text("allow db.example.test:5432")
    expect(refusal.get_by_role("button")).to_have_count(0)
    allowed = api.get(f"/v1/sandboxes/{agent}/network-policy")["egress"]["allow"]
    assert [(rule["domain"], rule["port"]) for rule in allowed] == [("db.example.test", 5432)]


def test_templates_and_secrets(page, visit, agent):
    visit("/templates")
    expect(row(page, "base").first).to_contain_text("iB")
    check_layout(page, "templates")
    follow(page, "Secrets")
    expect(row(page, "MODEL_KEY")).to_contain_text("api.example.test")
    expect(row(page, "MODEL_KEY")).to_contain_text("usual headers, ?key")
    assert SECRET not in page.content()
    check_layout(page, "secrets")
