"""Merges the OpenAPI sources and writes them as a C string: embed.py VERSION OUTPUT SOURCE..."""

import json
import sys
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped,unused-ignore]

Json = dict[str, Any]

# What any call can answer, so that the sources list only what is particular to each.
COMMON_ERRORS = ["400", "401", "500", "503"]


def merge(into: Json, more: Json) -> None:
    for key, value in more.items():
        if key not in into:
            into[key] = value
        elif isinstance(value, dict):
            merge(into[key], value)
        else:
            sys.exit(f"the OpenAPI sources define {key} twice")


def expand_errors(path: str, operation: Json) -> None:
    """Turns the shorthand `x-errors: [404]` into responses of the path's error shape."""
    shape = "StreamError" if path.startswith("/v1/sessions/") else "Error"
    statuses = [str(status) for status in operation.pop("x-errors", [])]
    if operation.get("security") != []:
        statuses += COMMON_ERRORS
    for status in sorted(statuses):
        operation["responses"][status] = {"$ref": f"#/components/responses/{shape}"}


def main(version: str, output: str, *sources: str) -> None:
    document: Json = {}
    for source in sources:
        # The round trip gives each use of a YAML anchor a copy of its own.
        merge(document, json.loads(json.dumps(yaml.safe_load(Path(source).read_text("utf-8")))))
    document["info"]["version"] = version
    for path, item in document["paths"].items():
        for method, operation in item.items():
            if method != "parameters":
                expand_errors(path, operation)

    lines = json.dumps(document, indent=1).splitlines(keepends=True)
    literal = "\n".join(json.dumps(line).replace("?", "\\?") for line in lines)
    Path(output).write_text(
        f'#include "api/space/openapi.h"\n\nconst char openapi_document[] =\n{literal};\n', "utf-8"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
