"""Finds the functions and classes in source code, with tree-sitter."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from app.media.formats import isolated

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

# By grammar: the file suffixes. A grammar is a package's suffix, and the package's function if that is not `language`.
_SUFFIXES = {
    "python": "py pyi",
    "javascript": "js mjs cjs jsx",
    "typescript.language_typescript": "ts mts cts",
    "typescript.language_tsx": "tsx",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "c": "c",
    "cpp": "h cc cpp cxx hh hpp hxx ino",
    "c_sharp": "cs",
    "ruby": "rb",
    "php.language_php": "php",
    "bash": "sh bash",
}
_GRAMMARS = {f".{suffix}": grammar for grammar, listed in _SUFFIXES.items() for suffix in listed.split()}
_FUNCTIONS = {
    *("function_definition", "function_declaration", "generator_function_declaration", "function_item"),
    *("method_definition", "method_declaration", "constructor_declaration", "method", "singleton_method"),
    "macro_definition",
}
_TYPES = {
    *("class_definition", "class_declaration", "abstract_class_declaration", "class", "module"),
    *(
        "interface_declaration",
        "enum_declaration",
        "record_declaration",
        "struct_declaration",
        "trait_declaration",
    ),
    *("type_alias_declaration", "type_spec", "type_definition"),
    *("struct_item", "enum_item", "trait_item", "impl_item", "mod_item"),
}
_TYPES_WITH_BODIES = {
    "class_specifier",
    "struct_specifier",
    "enum_specifier",
}  # In C, these also name a variable's type.
# JavaScript often defines a function by assigning it. Each entry has the fields of the name and of the value.
_ASSIGNMENTS = {
    "variable_declarator": ("name", "value"),
    "assignment_expression": ("left", "right"),
    "field_definition": ("property", "value"),
    "public_field_definition": ("name", "value"),
    "pair": ("key", "value"),
}
_FUNCTION_VALUES = {"arrow_function", "function_expression", "generator_function"}
_WRAPPERS = {
    *("decorated_definition", "export_statement", "template_declaration", "type_declaration"),
    *("lexical_declaration", "variable_declaration", "expression_statement"),
}
_LONG_FUNCTION = 2000  # In bytes. The definitions inside a shorter function stay in its passage.
_LONGEST_NAME, _DEEPEST = 80, 4
_LONGEST_SOURCE = 4 << 20  # In characters. A longer file is generated code or data.


class Definition(NamedTuple):
    first_line: int  # Counted from 0. It includes the comments and decorators above.
    last_line: int
    path: tuple[str, ...]  # The names of the enclosing definitions, and then its own.


def grammar_of(filename: str | None) -> str | None:
    return _GRAMMARS.get(PurePosixPath(filename or "").suffix.lower())


def find(grammar: str, source: str) -> list[Definition]:
    """Returns the definitions, each before those inside it. The parser is native code, so it runs in a child process."""
    return isolated.run(_find, grammar, source) if len(source) <= _LONGEST_SOURCE else []


@cache
def _parser(grammar: str) -> Parser:
    from tree_sitter import Language, Parser

    package, _, function = grammar.partition(".")
    return Parser(Language(getattr(import_module(f"tree_sitter_{package}"), function or "language")()))


def _find(grammar: str, source: str) -> list[Definition]:
    tree, found = _parser(grammar).parse(source.encode()), []
    # A stack, because generated code can nest deeper than Python's recursion limit.
    waiting: list[tuple[Node, tuple[str, ...]]] = [
        (node, ()) for node in reversed(tree.root_node.named_children)
    ]
    while waiting:
        node, path = waiting.pop()
        is_function = node.type in _FUNCTIONS or node.type in _ASSIGNMENTS
        if names := tuple(name[:_LONGEST_NAME] for name in _names(node)):
            path += names
            # A node that takes in its line break ends at the start of the next line.
            found.append(Definition(_first_line(node), node.end_point[0] - (not node.end_point[1]), path))
            if len(path) >= _DEEPEST or (is_function and node.end_byte - node.start_byte < _LONG_FUNCTION):
                continue
        waiting += [(child, path) for child in reversed(node.named_children)]
    return found


def _text(node: Node | None) -> str:
    return " ".join(node.text.decode(errors="replace").split()) if node and node.text else ""


def _names(node: Node) -> Iterator[str]:
    """Yields the definition's name, after its type's name if it is a method that stands outside its type."""
    field = node.child_by_field_name
    if node.type in _ASSIGNMENTS:
        name, value = map(field, _ASSIGNMENTS[node.type])
        if value and value.type in _FUNCTION_VALUES:
            yield from filter(None, _text(name).strip("\"'").split(".")[-1:])
    elif (
        node.type in _FUNCTIONS or node.type in _TYPES or (node.type in _TYPES_WITH_BODIES and field("body"))
    ):
        if (receiver := field("receiver")) and receiver.named_children:  # Go
            yield _text(receiver.named_children[0].child_by_field_name("type")).lstrip("*").partition("[")[0]
        name = field("name") or field("declarator") or field("type")
        # C wraps a name in its pointers and parameters.
        while name and name.type.endswith("declarator") and name.named_children:
            name = name.child_by_field_name("declarator") or name.named_children[0]
        plain = _text(name) if "operator" in _text(name) else _text(name).partition("<")[0]
        yield from filter(None, plain.split("::"))


def _first_line(node: Node) -> int:
    while node.parent and node.parent.type in _WRAPPERS and _is_first_in(node.parent, node):
        node = node.parent
    # Some grammars put the comment above a body's first statement before that body.
    while above := node.prev_named_sibling or (node.parent and node.parent.prev_named_sibling):
        is_note = "comment" in above.type or above.type in ("decorator", "attribute_item")
        before = above.prev_sibling
        is_trailing = before and before.end_point[0] == above.start_point[0] and before.end_point[1]
        if not is_note or is_trailing or above.end_point[0] + bool(above.end_point[1]) < node.start_point[0]:
            break
        node = above
    return node.start_point[0]


def _is_first_in(wrapper: Node, node: Node) -> bool:
    """One declaration may define several things, and only the first of them starts where it does."""
    return next(each for each in wrapper.named_children if each.type == node.type) == node
