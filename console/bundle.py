"""Makes a browser's script of xterm.js as packaged for Node: bundle.py OUTPUT ENTRY

Debian 12's libjs-xterm holds only a stub that calls require(), so the modules of node-xterm are
joined here. An ENTRY that is a bundle already, as in xterm.js 5, is just a single module.
"""

import re
import sys
from pathlib import Path

REQUIRE = re.compile(r"""\brequire\(["'](\.[^"']+)["']\)""")
LOADER = """(sources => {
const modules = [];
function load(index) {
  if (!modules[index]) {
    const module = modules[index] = {exports: {}};
    sources[index].call(module.exports, module, module.exports, load);
  }
  return modules[index].exports;
}
window.Terminal = load(0).Terminal ?? load(0);
})"""


def main(output: str, entry: str) -> None:
    paths = [Path(entry).resolve()]
    sources: list[str] = []

    def by_number(call: re.Match[str]) -> str:
        path = (paths[len(sources)].parent / f"{call[1]}.js").resolve()
        if path not in paths:
            paths.append(path)
        return f"require({paths.index(path)})"

    while len(sources) < len(paths):
        text = REQUIRE.sub(by_number, paths[len(sources)].read_text("utf-8"))
        sources.append(f"function (module, exports, require) {{\n{text}\n}}")
    joined = ",\n".join(sources)
    Path(output).write_text(f"{LOADER}([\n{joined}\n]);\n", "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
