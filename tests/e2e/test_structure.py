"""tools/structure.py finds what it is there to find."""

import json
import shutil
import subprocess
import sys

import pytest
from harness.settings import REPOSITORY

ALLOWED = """
lib/base:
lib/http: lib/base
protocol: lib/base
node: lib/base protocol
    keeper  # which no entry can allow
keeper: lib/http
"""
HEADERS = ["lib/base/a.h", "lib/http/a.h", "keeper/a.h", "protocol/a.h", "protocol/a_json.h"]


def check(folder, files, *arguments):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, REPOSITORY / "tools/structure.py", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not done.stderr
    assert done.returncode == bool(done.stdout)
    return done.stdout


def layout(folder, name, text):
    files = {f"src/{header}": "" for header in HEADERS} | {"tools/includes.txt": ALLOWED}
    return check(folder, files | {f"src/{name}": text}, "layout")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("node/pool/b.c", '#include "protocol/a.h"\n/* json_t */ char *json_flag = "json_pack()";'),
        ("keeper/b.c", '#include "lib/http/a.h"\n#include <stdio.h>'),
        ("protocol/b.c", '#include <jansson.h>\n#include "protocol/a_json.h"\njson_t *tree;'),
    ],
)
def test_what_keeps_to_the_layout_passes(tmp_path, name, text):
    assert layout(tmp_path, name, text) == ""


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("node/b.c", '#include "lib/http/a.h"', "node may not include from lib/http"),
        ("node/b.c", '#include "keeper/a.h"', "only keeper itself"),
        ("node/b.c", '#include "../keeper/a.h"', "by its path from src/"),
        ("new/b.c", "", "not in tools/includes.txt"),
        ("node/b.c", "#include <jansson.h>", "only for the sources of protocol/"),
        ("node/b.c", '#include "protocol/a_json.h"', "only for the sources of protocol/"),
        ("protocol/b.h", '#include "protocol/a_json.h"', "only for the sources of protocol/"),
        ("node/b.c", "\n\nconst json_t *tree;", "b.c:3: json_t outside protocol/"),
        ("node/b.c", 'json_object_get(call->request, "a");', "json_object_get outside"),
        ("node/b.c", 'error_refuse(err, EBUSY,\n"wrong_sate", "");', "reasons.def"),
    ],
)
def test_each_breach_of_the_layout_is_named(tmp_path, name, text, words):
    assert words in layout(tmp_path, name, text)


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a compiler")
@pytest.mark.parametrize("length", [3, 4])
def test_a_circle_of_more_than_three_files_is_found_across_subfolders(tmp_path, length):
    build, commands = tmp_path / "build", []
    build.mkdir()
    for n in range(length):
        source, callee = tmp_path / f"src/node/part{n % 2}/f{n}.c", f"f{(n + 1) % length}"
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(f"void {callee}(void); void f{n}(void) {{ {callee}(); }}")
        subprocess.run(["cc", "-c", source], cwd=build, check=True)
        commands.append({"directory": str(build), "file": str(source), "output": f"f{n}.o"})
    found = check(tmp_path, {"build/compile_commands.json": json.dumps(commands)}, "circles", build)
    assert found.partition("\n")[0] == (
        "4 files depend on each other in a circle:" if length == 4 else ""
    )
