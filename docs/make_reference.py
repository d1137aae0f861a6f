"""Writes docs/reference-commands.md and docs/reference-routes.md from the code. `make docs` runs this."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from app.cli.main import crossfind
from app.cli.serve import serve
from tests.servers import ThreadServer

Schema = dict[str, Any]

DOCS = Path(__file__).parent
_GENERATED = "*This page is generated from the code. Do not edit it; run `make docs` to write it again.*"
_COMMANDS_INTRODUCTION = """\
This page lists every command and option, as `crossfind COMMAND --help` does. An option with a variable can also be set in the
environment, and the command line wins if you give both. [The glossary](glossary.md) explains the terms."""
_ROUTES_INTRODUCTION = """\
This page lists each HTTP route with its parameters, its request and its reply. [The API guide](api.md) explains how to use them, and
[MCP](mcp.md) covers `/mcp`. A running server gives the same facts as an OpenAPI document, at `/schema/openapi.json`.

If the server has a key, send the key as `Authorization: Bearer KEY`. A failed request gets an [ErrorReply](#errorreply), except on the
routes that imitate [another server](clients.md)."""
_METHODS = ("get", "post", "put", "patch", "delete")
_BOUNDS = (
    ("minimum", "maximum", ""),
    ("minLength", "maxLength", "length "),
    ("minItems", "maxItems", "length "),
)
_UNLIMITED = 2**31  # A maximum this large only guards against overflow.


def _prose(text: str) -> str:
    """Marks flags and model placeholders as code, so that Markdown shows them as they are."""
    pieces = inspect.cleandoc(text).split("`")
    pieces[::2] = [re.sub(r"(?<![\w-])--\w[\w-]*|<\|\w+\|>", r"`\g<0>`", piece) for piece in pieces[::2]]
    return "`".join(pieces)


def _link(heading: str, label: str = "") -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{label or heading}](#{anchor})"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Returns a Markdown table without its empty columns, or nothing if there are no rows."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    kept = [column for column in range(len(header)) if any(row[column] for row in cells)]
    lines = [header, ["---"] * len(header), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line[column] for column in kept)} |" for line in lines)


def _page(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join([_GENERATED, f"# {title}", *filter(None, blocks)]) + "\n"


def _contexts(command: click.Command, name: str, parent: click.Context | None) -> Iterator[click.Context]:
    """Yields a context for the command, and then for each of its subcommands."""
    context = click.Context(command, parent, info_name=name)
    yield context
    if isinstance(command, click.Group):
        for child_name in command.list_commands(context):
            if child := command.get_command(context, child_name):
                yield from _contexts(child, child_name, context)


def _option_row(option: click.Option, context: click.Context) -> list[str]:
    meaning, _, default = (option.help or "").partition("  [default: ")
    default = default.removesuffix("]")
    # A default that depends on the machine is always described in words, in `help` or in `show_default`.
    if isinstance(option.show_default, str):
        default = option.show_default
    elif not option.is_flag and isinstance(option.default, str | int | float):
        default = f"`{option.default}`"
    value = "" if option.is_flag else f" {option.make_metavar(context)}"
    if isinstance(option.type, click.IntRange | click.FloatRange):
        value = " INTEGER" if isinstance(option.type, click.IntRange) else " NUMBER"
        value = f" {option.metavar}" if option.metavar else value
    variable = f"`{option.envvar}`" if option.envvar else ""
    return [f"`{', '.join(option.opts)}{value}`", _prose(meaning), _prose(default), variable]


def commands_page() -> str:
    contexts = list(_contexts(crossfind, "crossfind", None))
    summaries = (
        [_link(each.command_path), _prose(each.command.help or "").split("\n")[0]] for each in contexts[1:]
    )
    blocks = [_COMMANDS_INTRODUCTION, _table(["Command", "What it does"], summaries)]
    for context in contexts:
        command = context.command
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        blocks += [f"## {context.command_path}", f"```text\n{usage}\n```", _prose(command.help or "")]
        options = [each for each in command.params if isinstance(each, click.Option)]
        if command is not serve and set(serve.params) <= set(options):
            blocks.append(f"This command takes every option of {_link('crossfind serve')}, and also these:")
            options = [each for each in options if each not in serve.params]
        rows = (_option_row(each, context) for each in options)
        blocks.append(_table(["Option", "Meaning", "Default", "Variable"], rows))
    return _page("Command reference", blocks)


def _bounds(schema: Schema) -> Iterator[str]:
    for least_keyword, most_keyword, subject in _BOUNDS:
        least, most = schema.get(least_keyword), schema.get(most_keyword, _UNLIMITED)
        if most < _UNLIMITED:
            yield f"{subject}up to {most}" if least is None else f"{subject}{least} to {most}"
        elif least is not None:
            yield f"{subject}at least {least}"
    if "maxProperties" in schema:
        yield f"up to {schema['maxProperties']} fields"
    if "pattern" in schema:
        yield f"matching `{schema['pattern']}`"


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        return _link(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        # The order of a union's members can depend on the version of Python, so they are sorted, with null last.
        return " or ".join(sorted(set(map(_type, schema["anyOf"])), key=lambda name: (name == "null", name)))
    if "enum" in schema:
        return " or ".join(sorted(f"`{json.dumps(value)}`" for value in schema["enum"]))
    name: str = "bytes" if schema.get("format") == "binary" else schema.get("type", "any")
    if "prefixItems" in schema:
        return f"[{', '.join(map(_type, schema['prefixItems']))}]"
    if inner := schema.get("items") or schema.get("additionalProperties"):
        is_simple = "$ref" in inner or " " not in _type(inner)
        name += f" of {_type(inner)}" if is_simple else f" of ({_type(inner)})"
    bounds = list(_bounds(schema))
    return f"{name} ({', '.join(bounds)})" if bounds else name


def _field_row(name: str, schema: Schema, is_required: bool) -> list[str]:
    notes = (each["description"] for each in [schema, *schema.get("anyOf", [])] if "description" in each)
    default = "" if schema.get("default") is None else f"`{json.dumps(schema['default'])}`"
    return [f"`{name}`", _type(schema), "yes" * is_required, default, _prose(next(notes, ""))]


def _fields(schema: Schema) -> str:
    required = schema.get("required", [])
    rows = (_field_row(name, field, name in required) for name, field in schema.get("properties", {}).items())
    return _table(["Field", "Type", "Required", "Default", "Notes"], rows)


def _body(media_type: str, schema: Schema) -> str:
    return _type(schema) if "$ref" in schema else f"`{media_type}`"


def _route(heading: str, operation: Schema) -> Iterator[str]:
    yield f"### {heading}"
    yield _prose(operation["summary"]) + " This route needs no key." * (operation.get("security") == [{}])
    rows = (
        [*_field_row(each["name"], each["schema"], each.get("required", False)), each["in"]]
        for each in operation["parameters"]
    )
    yield _table(["Parameter", "Type", "Required", "Default", "Notes", "In"], rows)
    request = operation.get("requestBody", {"content": {}})
    bodies = {media_type: each["schema"] for media_type, each in request["content"].items()}
    lines = []
    if bodies:
        label = "Request" if request["required"] else "Request (optional)"
        lines.append(f"- {label}: {' or '.join(_body(*each) for each in bodies.items())}")
    for status, reply in operation["responses"].items():
        if status != "default":
            kinds = (_body(media_type, each["schema"]) for media_type, each in reply["content"].items())
            lines.append(f"- Reply {status}: {' or '.join(kinds)}")
    yield "\n".join(lines)
    for media_type, schema in bodies.items():
        if "properties" in schema:
            yield from (f"As `{media_type}`, the request has these fields:", _fields(schema))


def _openapi_document() -> Schema:
    """Asks a server for its document. The server has the tests' fake model, so nothing is downloaded."""
    with TemporaryDirectory() as data:
        server = ThreadServer(Path(data))
        try:
            return dict(server.ok("GET", "/schema/openapi.json"))
        finally:
            server.stop()


def routes_page() -> str:
    document = _openapi_document()
    paths = sorted(document["paths"].items())
    overview, sections = [], ["## Routes"]
    for path, operations in paths:
        headings = {method: f"{method.upper()} {path}" for method in _METHODS if method in operations}
        links = (_link(heading, method.upper()) for method, heading in headings.items())
        overview.append([f"`{path}`", ", ".join(links)])
        for method, heading in headings.items():
            sections += _route(heading, operations[method])
    blocks = [_ROUTES_INTRODUCTION, _table(["Path", "Methods"], overview), *sections]
    blocks.append("## Schemas")
    for name, schema in sorted(document["components"]["schemas"].items()):
        blocks += [f"### {name}", _prose(schema.get("description", "")), _fields(schema)]
    return _page("Route reference", blocks)


PAGES = {"reference-commands.md": commands_page, "reference-routes.md": routes_page}

if __name__ == "__main__":
    for filename, make in PAGES.items():
        (DOCS / filename).write_text(make(), "utf-8")
        print(f"Wrote docs/{filename}")
