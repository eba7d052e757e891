"""Merges the OpenAPI sources and writes them as a C string: embed.py VERSION OUTPUT SOURCE..."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped,unused-ignore]

Json = dict[str, Any]

# What any call can answer, so that the sources list only what is particular to each.
COMMON_ERRORS = [400, 401, 500, 503]
BODY_ERRORS = [413, 415, 422]


def merge(into: Json, more: Json) -> None:
    for key, value in more.items():
        if key not in into:
            into[key] = value
        elif isinstance(value, dict):
            merge(into[key], value)
        else:
            sys.exit(f"the OpenAPI sources define {key} twice")


def reference(kind: str, name: str) -> Json:
    return {"$ref": f"#/components/{kind}/{name}"}


def as_json(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def page_of(item: str) -> Json:
    data = {"type": "array", "items": reference("schemas", item)}
    properties = {"data": data, "next_cursor": {"type": ["string", "null"]}}
    return {"type": "object", "required": list(properties), "properties": properties}


def expand_request(path: str, operation: Json) -> None:
    """`x-takes` names shared parameters; those of ids in the path are implied. `x-body` and
    `x-optional-body` name a schema."""
    names = [*re.findall(r"{(\w+_id)}", path), *operation.pop("x-takes", [])]
    parameters = [reference("parameters", name) for name in names] + operation.get("parameters", [])
    if parameters:
        operation["parameters"] = parameters
    for key, required in ("x-body", True), ("x-optional-body", False):
        if name := operation.pop(key, None):
            operation["requestBody"] = {"required": required, **as_json(reference("schemas", name))}


def expand_responses(path: str, operation: Json) -> None:
    """`x-replies: {200: Schema}` and `x-page: Schema` are JSON replies. `x-errors: [404]` are
    errors in the path's shape."""
    responses = operation.setdefault("responses", {})
    for status, name in operation.pop("x-replies", {}).items():
        responses[status] = {"description": name, **as_json(reference("schemas", name))}
    if item := operation.pop("x-page", None):
        responses["200"] = {"description": "A page", **as_json(page_of(item))}

    statuses = operation.pop("x-errors", [])
    if operation.get("security") != []:
        statuses += COMMON_ERRORS
    if "{" in path:
        statuses.append(404)
    if "application/json" in operation.get("requestBody", {}).get("content", {}):
        statuses += BODY_ERRORS
    if reference("parameters", "IdempotencyKey") in operation.get("parameters", []):
        statuses.append(409)
    shape = "StreamError" if path.startswith("/v1/sessions/") else "Error"
    for status in sorted(statuses):
        responses[str(status)] = reference("responses", shape)


def expand_schema(value: Json) -> Json:
    """`x-all-required` marks an object whose properties are always sent."""
    if value.pop("x-all-required", False):
        value["required"] = list(value["properties"])
    return value


def main(version: str, output: str, *sources: str) -> None:
    document: Json = {}
    for source in sources:
        # The round trip gives each use of a YAML anchor a copy of its own.
        text = json.dumps(yaml.safe_load(Path(source).read_text("utf-8")))
        merge(document, json.loads(text, object_hook=expand_schema))
    document["info"]["version"] = version
    for path, item in document["paths"].items():
        for operation in item.values():
            expand_request(path, operation)
            expand_responses(path, operation)

    lines = re.findall(".{1,100}", json.dumps(document, separators=(",", ":")))
    literal = "\n".join(json.dumps(line).replace("?", "\\?") for line in lines)
    Path(output).write_text(
        f'#include "server/api/native/openapi.h"\n\nconst char openapi_document[] =\n{literal};\n',
        "utf-8",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
