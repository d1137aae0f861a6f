"""The OpenAPI document, from each route's `opt`. The routes parse their own bodies, so Litestar cannot see them."""

import re
from typing import Any

import msgspec
from litestar import Litestar
from litestar.routes import HTTPRoute

from app.api import schemas
from index.catalog import NAME_PATTERN

_BINARY = {"type": "string", "format": "binary"}
_UPLOADS = {
    "multipart/form-data": {
        "schema": {
            "type": "object",
            "required": ["file"],
            "properties": {
                "file": {"type": "array", "items": _BINARY},
                "items": {"type": "string", "description": "JSON: a list of NewItem, matched by filename."},
                "on_error": {"enum": ["fail", "skip"]},
                "text_field": {"type": "string"},
                "id_field": {"type": "string"},
            },
        }
    },
    "application/x-ndjson": {"schema": _BINARY},
}


def _json(kind: type[Any] | None) -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{kind.__name__}"} if kind else {"type": "object"}
    return {"application/json": {"schema": schema}}


def _operation(path: str, handler: Any) -> dict[str, Any]:
    opt = handler.opt
    patterns = {"name": {"pattern": f"^{NAME_PATTERN}$"}}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", **patterns.get(name, {})}}
        for name in re.findall(r"{(\w+)}", path)
    ] + [{"name": name, "in": "query", "schema": schema} for name, schema in opt.get("query", {}).items()]
    reply = {opt["media_type"]: {"schema": _BINARY}} if "media_type" in opt else _json(opt.get("reply"))
    responses = {
        str(handler.status_code): {"description": "Success", "content": reply},
        "default": {
            "description": "An error",
            "content": _json(None if path == "/embed" else schemas.ErrorReply),
        },
    }
    operation = {"summary": handler.fn.__doc__, "parameters": parameters, "responses": responses}
    if "body" in opt:
        operation["requestBody"] = {
            "required": True,
            "content": _json(opt["body"]) | (_UPLOADS if "uploads" in opt else {}),
        }
    if "uploads" in opt:
        responses["202"] = {"description": "A job has started", "content": _json(schemas.JobStarted)}
    return operation | ({"security": []} if "open" in opt else {})


def document(app: Litestar, version: str) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    kinds = {schemas.ErrorReply, schemas.JobStarted, schemas.NewItem, schemas.InputObject}
    for route in app.routes:
        for method, (handler, _) in route.route_handler_map.items() if isinstance(route, HTTPRoute) else ():
            if method not in ("OPTIONS", "HEAD") and handler.resolve_include_in_schema():
                kinds |= {handler.opt[role] for role in ("body", "reply") if role in handler.opt}
                paths.setdefault(route.path_format, {})[method.lower()] = _operation(
                    route.path_format, handler
                )
    _, components = msgspec.json.schema_components(
        sorted(kinds, key=str), ref_template="#/components/schemas/{name}"
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "crossfind", "version": version},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}, {}],
    }
