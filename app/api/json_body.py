"""JSON bytes to wire structs, with errors that locate the fault."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, TypeVar

import msgspec
import numpy as np
from msgspec import inspect
from numpy.typing import NDArray

from app.api import schemas
from app.api.compat import eg2
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge, nearest, shown

T = TypeVar("T")

_OTHERS_NAMES = {
    "top_k": "limit",
    "k": "limit",
    "n_results": "limit",
    "where": "filter",
    "q": "query",
    "query_texts": "query",
    "documents": "items",
    "document": "text",
    "payload": "metadata",
    "embedding": "vector",
    "offset": "cursor",
}
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# A parsed value takes some 40 bytes of memory and a container 200, however few bytes they took in the body.
_MOST_VALUES, _MOST_CONTAINERS = 12_000_000, 1_000_000
_BLOCK = 1 << 20


def decode(body: bytes | bytearray, limits: Limits) -> Any:
    _check_bulk(body)
    try:
        try:
            return msgspec.json.decode(body)
        except ValueError:
            # The standard parser also accepts byte-order marks, UTF-16 and lone surrogates, and gives better error messages.
            value = json.loads(body, parse_constant=_not_finite, parse_float=_finite)
            return json.loads(_LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise InvalidInput(f"The body is nested {limits.over('nesting')}.") from None
    except ValueError as error:
        raise InvalidInput(f"The body is not valid JSON: {error}.", code="invalid_json") from None


def convert(value: Any, kind: type[T]) -> T:
    if kind is schemas.EmbeddingsRequest and isinstance(value, dict):
        value = eg2.request_fields(value)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        message, _, location = (
            str(error).rpartition(" - at `$") if " - at `$" in str(error) else (str(error), "", "")
        )
    path = location.rstrip("`").lstrip(".")
    if named := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", message, re.DOTALL):
        name = named[2]
        param = f"{path}.{name[:100]}".lstrip(".")
        if named[1] == "missing required":
            raise InvalidInput(f"The field {name!r} is required.", param)
        known = _fields_at(kind, path)
        guess = _OTHERS_NAMES[name] if _OTHERS_NAMES.get(name) in known else nearest(name, known)
        raise InvalidInput(f"Unknown field {shown(name)}. Did you mean {guess!r}?", param)
    raise InvalidInput(
        f"{path + ': ' if path else ''}{message[:200]}.{_choices(kind, path, message)}", path or None
    )


def _fields_at(kind: type[Any], path: str) -> list[str]:
    """Returns the field names of the struct that is nested at `path` within `kind`."""

    def struct_in(info: Any) -> Any:
        inner = [*getattr(info, "types", ()), *filter(None, [getattr(info, "item_type", None)])]
        if isinstance(info, inspect.Metadata):
            inner.append(info.type)
        return (
            info if isinstance(info, inspect.StructType) else next(filter(None, map(struct_in, inner)), None)
        )

    struct = struct_in(inspect.type_info(kind))
    for name in re.findall(r"[A-Za-z_]+", path):
        struct = (
            next((struct_in(field.type) for field in struct.fields if field.name == name), None) or struct
        )
    return [field.name for field in struct.fields]


def _choices(kind: type[Any], path: str, message: str) -> str:
    if "enum" not in message:
        return ""
    described = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"].get(
        path.partition("[")[0], {}
    )
    choices = [choice for option in described.get("anyOf", [described]) for choice in option.get("enum", ())]
    return f" It takes {', '.join(choices)}." if choices else ""


def _not_finite(text: str) -> NoReturn:
    raise ValueError(f"{text[:30]} is not a finite number")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _not_finite(text)


def _is_too_bulky(blocks: Iterable[NDArray[np.uint8]]) -> bool:
    counts = np.zeros(4, np.int64)
    for block in blocks:
        counts += [np.count_nonzero(block == mark) for mark in b",[{:"]
    commas, arrays, objects, colons = counts.tolist()
    return bool(commas >= _MOST_VALUES or arrays + objects + colons // 4 >= _MOST_CONTAINERS)


def _blocks(body: bytes | bytearray) -> Iterator[NDArray[np.uint8]]:
    codes = np.frombuffer(body, np.uint8)
    return (codes[start : start + _BLOCK] for start in range(0, len(codes), _BLOCK))


def _outside_strings(body: bytes | bytearray) -> Iterator[NDArray[np.uint8]]:
    quotes = 0
    for block in _blocks(body.replace(b"\\\\", b"").replace(b'\\"', b"")):
        seen = np.cumsum(block == ord('"')) + quotes
        yield block[seen % 2 == 0]
        quotes = seen[-1]


def _check_bulk(body: bytes | bytearray) -> None:
    if (
        len(body) >= _MOST_CONTAINERS
        and _is_too_bulky(_blocks(body))
        and _is_too_bulky(_outside_strings(body))
    ):
        raise TooLarge(
            f"The body is over the limit of {_MOST_VALUES:,} values or {_MOST_CONTAINERS:,} arrays and objects. "
            "Send it in several requests."
        )
