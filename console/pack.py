"""Writes the console's files as a C table: pack.py OUTPUT FILE..."""

import sys
from pathlib import Path

TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def main(output: str, *sources: str) -> None:
    lines = ['#include "server/api/console.h"', "const struct console_file console_files[] = {"]
    for source in map(Path, sources):
        content = source.read_bytes()
        text = "".join(f"\\{byte:03o}" for byte in content)
        kind = f"{TYPES[source.suffix]}; charset=utf-8"
        lines.append(
            f'{{"{source.name}", "{kind}", (const unsigned char *)"{text}", {len(content)}}},'
        )
    Path(output).write_text("\n".join([*lines, "{0}};", ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
