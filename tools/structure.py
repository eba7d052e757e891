"""Checks the shape of the source tree. tools/lint runs it.

structure.py layout            includes follow includes.txt, and only protocol/ handles JSON
structure.py circles BUILD     no more than three files depend on each other in a circle
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LONGEST_CIRCLE = 3
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
COMMENT_OR_TEXT = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
# Without one of these names, or one of these headers, no code can look into a tree.
JSON_NAME = re.compile(r"\b(json_\w+(?=\s*\()|json_t|auto_json)\b")
JSON_HEADER = re.compile(r"jansson\.h|protocol/codec/(?!codec\.h$).*|protocol/.*_json\.h")
LITERAL_REASON = re.compile(
    r'\b(error_refuse\(\s*[^,]+,\s*[^,]+,|error_is\([^,]+,|error_set_reason\([^,]+,)\s*"\w'
)

Graph = dict[str, set[str]]


def sources(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("*") if path.suffix in (".c", ".h"))


def read_allow_list(path: Path) -> dict[str, list[str]]:
    """Each entry is "FOLDER: ALLOWED...", and may go on in indented lines."""
    allowed: dict[str, list[str]] = {}
    text = re.sub(r"\n[ \t]+", " ", re.sub(r"#.*", "", path.read_text()))
    for line in filter(str.strip, text.splitlines()):
        folder, _, names = line.partition(":")
        allowed.setdefault(folder, []).extend(names.split())
    return allowed


def owner(name: str, allowed: dict[str, list[str]]) -> str | None:
    """The nearest folder above the file that has an entry."""
    return next((str(folder) for folder in Path(name).parents if str(folder) in allowed), None)


def is_within(folder: str, other: str) -> bool:
    return Path(folder).is_relative_to(other)


def check_include(name: str, header: str, allowed: dict[str, list[str]]) -> str | None:
    own, wanted = owner(name, allowed), owner(header, allowed)
    program = Path(header).parts[0]
    if program not in ("lib", "protocol", Path(name).parts[0]):
        return f"only {program} itself may include {header}"
    if own and wanted and wanted != own and wanted not in allowed[own]:
        return f"{own} may not include from {wanted}; see tools/includes.txt"
    return None


def may_see_json(name: str) -> bool:
    """A header of protocol/ that others include may not, or it would show JSON to them."""
    return is_within(name, "protocol") and (name.endswith(".c") or bool(JSON_HEADER.match(name)))


def layout_faults(root: Path, allowed: dict[str, list[str]]) -> Iterator[str]:
    for path in sources(root):
        name, text = str(path.relative_to(root)), path.read_text()
        in_protocol = is_within(name, "protocol")
        found: list[tuple[int, str | None]] = []

        if not owner(name, allowed):
            found.append((0, "its folder is not in tools/includes.txt"))
        for match in INCLUDE.finditer(text):
            header = match[1]
            if JSON_HEADER.fullmatch(header) and not may_see_json(name):
                found.append((match.start(1), f"{header} is only for the sources of protocol/"))
            elif (root / header).is_file():
                found.append((match.start(1), check_include(name, header, allowed)))
            elif (path.parent / header).is_file() and '"' in match[0]:
                found.append((match.start(1), f"include {header} by its path from src/"))
        if not in_protocol:
            code = COMMENT_OR_TEXT.sub(lambda match: " " * len(match[0]), text)
            found += [
                (match.start(), f"{match[0]} outside protocol/; give the message a struct there")
                for match in JSON_NAME.finditer(code)
            ]
        found += [
            (match.start(), "name the reason by its constant in protocol/reasons.def")
            for match in LITERAL_REASON.finditer(text)
        ]
        for offset, problem in found:
            if problem:
                line = text.count("\n", 0, offset) + 1
                yield f"src/{name}:{line}: {problem}"


def call_graph(build: Path) -> Graph:
    """Which source file uses a symbol of which, from the objects that the compiler made."""
    objects = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        source = Path(command["directory"], command["file"]).resolve()
        if source.is_relative_to(Path.cwd() / "src"):
            objects[command["output"]] = str(source.relative_to(Path.cwd()))
    # The agent's objects come from musl's compiler, which the list of commands leaves out.
    for path in build.glob("berth-agent.p/*.o"):
        if (source := Path("src/guest", path.stem + ".c")).exists():
            objects[str(path.relative_to(build))] = str(source)
    listing = subprocess.check_output(["nm", "-A", "-P", "-g", *objects], cwd=build, text=True)
    defined: Graph = {}
    used: Graph = {name: set() for name in objects.values()}
    for line in listing.splitlines():
        output, symbol, kind = line.split()[:3]
        name = objects[output.rstrip(":")]
        if kind == "U":
            used[name].add(symbol)
        else:
            defined.setdefault(symbol, set()).add(name)

    def can_link(user: str, other: str) -> bool:
        return Path(other).parts[1] in ("lib", "protocol", Path(user).parts[1])

    return {
        name: {other for s in symbols for other in defined.get(s, ()) if can_link(name, other)}
        for name, symbols in used.items()
    }


def circles(graph: Graph) -> set[frozenset[str]]:
    """Each set of more than LONGEST_CIRCLE files that can all reach each other."""
    reach: Graph = {}
    for start in graph:
        reach[start], waiting = set(), [start]
        while waiting:
            new = graph.get(waiting.pop(), set()) - reach[start]
            reach[start] |= new
            waiting += new
    groups = {frozenset(n for n in reach[start] if start in reach.get(n, ())) for start in graph}
    return {group for group in groups if len(group) > LONGEST_CIRCLE}


def circle_faults(graph: Graph) -> Iterator[str]:
    for group in sorted(circles(graph), key=sorted):
        yield f"{len(group)} files depend on each other in a circle:"
        for name in sorted(group):
            yield f"  {name} uses {' '.join(Path(n).name for n in sorted(graph[name] & group))}"


def main(arguments: list[str]) -> int:
    if arguments == ["layout"]:
        faults = list(layout_faults(Path("src"), read_allow_list(Path("tools/includes.txt"))))
    elif len(arguments) == 2 and arguments[0] == "circles":
        faults = list(circle_faults(call_graph(Path(arguments[1]))))
    else:
        faults = [__doc__]
    for fault in faults:
        print(fault)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
