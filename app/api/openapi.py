"""The OpenAPI document, from the handlers' signatures.

The schemas are msgspec's own, which say exactly what is accepted. Litestar's leave out that unknown fields are refused.
"""

import re
from dataclasses import dataclass
from typing import Any, get_args

import msgspec
from litestar import Litestar
from litestar.routes import HTTPRoute

from app.api import schemas
from app.api.dependencies import query_parameters
from app.api.request import MAY_BE_EMPTY
from index.contract import NAME_PATTERN

BINARY = {"type": "string", "format": "binary"}
_JSON = "application/json"
_REFERENCE = "#/components/schemas/{name}"
_PATH_PATTERNS = {"name": {"pattern": f"^{NAME_PATTERN}$"}}


@dataclass(frozen=True, eq=False)
class Reads:
    """Annotates the `request` of a handler that reads its own body.

    `json` is the struct of a JSON body, and `others` has the schema for each other media type.
    """

    json: type[msgspec.Struct] | None
    others: dict[str, dict[str, Any]]


def _struct_in(annotation: Any) -> type[msgspec.Struct] | None:
    """Returns the first struct in a type annotation, such as AddReply in `Response[AddReply | JobStarted]`."""
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        return annotation
    return next(filter(None, map(_struct_in, get_args(annotation))), None)


class _Operations:
    def __init__(self) -> None:
        # These two structs occur only in fields typed as Any, so the handlers' signatures do not reveal them.
        self.structs: set[type[msgspec.Struct]] = {schemas.NewItem, schemas.InputObject}

    def describe(self, path: str, handler: Any) -> dict[str, Any]:
        operation = {
            "summary": handler.fn.__doc__,
            "parameters": _parameters(path, handler),
            "responses": self._responses(handler),
        }
        if request_body := self._request_body(handler):
            operation["requestBody"] = request_body
        return operation | ({"security": handler.security} if handler.security else {})

    def _json(self, annotation: Any) -> dict[str, Any]:
        if struct := _struct_in(annotation):
            self.structs.add(struct)
            return {_JSON: {"schema": {"$ref": _REFERENCE.format(name=struct.__name__)}}}
        return {_JSON: {"schema": {"type": "object"}}}

    def _request_body(self, handler: Any) -> dict[str, Any] | None:
        for name, field in handler.parsed_fn_signature.parameters.items():
            if name == "data":
                return {
                    "required": MAY_BE_EMPTY not in field.metadata,
                    "content": self._json(field.annotation),
                }
            for reads in field.metadata:
                if isinstance(reads, Reads):
                    others = {media_type: {"schema": schema} for media_type, schema in reads.others.items()}
                    return {
                        "required": True,
                        "content": (self._json(reads.json) if reads.json else {}) | others,
                    }
        return None

    def _responses(self, handler: Any) -> dict[str, Any]:
        if handler.media_type in ("", _JSON):
            success = self._json(handler.parsed_fn_signature.return_type.annotation)
        else:
            success = {handler.media_type: {"schema": BINARY}}
        return {
            str(handler.status_code): {"description": "Success", "content": success},
            **{
                str(status): {"description": spec.description, "content": self._json(spec.data_container)}
                for status, spec in (handler.responses or {}).items()
            },
            "default": {
                "description": "An error",
                "content": self._json(dict if "/embed" in handler.paths else schemas.ErrorReply),
            },
        }


def _parameters(path: str, handler: Any) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = []
    for name in re.findall(r"{(\w+)}", path):
        schema = {"type": "string", **_PATH_PATTERNS.get(name, {})}
        parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
    for name, field in query_parameters(handler).items():
        # A URL cannot hold a null, so an optional parameter's schema leaves None out.
        schema = msgspec.json.schema(get_args(field.annotation)[0] if field.is_optional else field.annotation)
        default = {"default": field.default} if field.has_default and field.default not in (None, "") else {}
        parameters.append({"name": name, "in": "query", "schema": schema | default})
    return parameters


def document(app: Litestar, version: str) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    operations = _Operations()
    for route in app.routes:
        for handler in route.route_handlers if isinstance(route, HTTPRoute) else ():
            for method in (
                handler.http_methods - {"OPTIONS", "HEAD"} if handler.resolve_include_in_schema() else ()
            ):
                path = route.path_format
                paths.setdefault(path, {})[method.lower()] = operations.describe(path, handler)
    _, components = msgspec.json.schema_components(
        sorted(operations.structs, key=str), ref_template=_REFERENCE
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
