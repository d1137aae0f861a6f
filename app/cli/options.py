"""Flags that several commands share. Each is also an environment variable: --api-key is CROSSFIND_API_KEY."""

import os
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from platformdirs import user_data_path

from app.models.embedder.gemma import spec
from app.runtime.credentials import keep_secret

if TYPE_CHECKING:
    from app.models.embedder.options import ModelOptions

Command = TypeVar("Command", bound=Callable[..., Any])

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    variable = "CROSSFIND_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, **{"show_default": True, **settings})


def secret_option(flag: str, **settings: Any) -> Callable[[Command], Command]:
    """An option whose value is kept out of help, errors and logs. Child processes do not inherit its environment variable."""

    def hide(_: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
        keep_secret(value or "")
        keep_secret(os.environ.pop(str(parameter.envvar), ""))
        return value

    return option(flag, metavar="KEY", show_default=False, callback=hide, **settings)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def size(value: object) -> int:
    """Parses a size in bytes: a plain number, or a number with K, M, G or T, in powers of 1,024."""
    given = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])i?)?B?", str(value).strip(), re.IGNORECASE)
    if not given:
        raise ValueError(f"{value!r} is not a size, such as 512M or 2G")
    return int(float(given[1]) * (1 << 10 * " KMGT".index((given[2] or " ").upper())))


def model_options(given: dict[str, Any]) -> "ModelOptions":
    """Takes the model's flags out of `given`."""
    from app.models.embedder.options import ModelOptions

    values = {field.name: given.pop(field.name, None) for field in fields(ModelOptions)}
    values["card_process"] = True
    return ModelOptions(**{name: value for name, value in values.items() if value is not None})


def default_data() -> Path:
    return Path(os.environ.get("CROSSFIND_DATA") or user_data_path("crossfind")).expanduser()


data_flag = option(
    "--data",
    type=FOLDER,
    default=default_data,
    show_default="the user's data folder",
    help="All that is stored.",
)
exclude_flag = option(
    "--exclude",
    multiple=True,
    metavar="PATTERN",
    help="Leave out what matches, as in a .gitignore. Repeatable.",
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
checkpoint_flags = together(
    option("--model", default=spec.MODEL, help="A hub id or a folder."),
    option("--cache", type=FOLDER, help="Where built graphs are kept.  [default: the user's cache folder]"),
    option("--threads", type=click.IntRange(1), help="CPU threads for the model.  [default: one a core]"),
)
model_flags = together(
    checkpoint_flags,
    option("--device", default="auto", help="auto, cpu, axcl or axcl:N; or PyTorch's cuda, xpu or mps."),
    option("--assets", type=FOLDER, help="A compiled card bundle.  [default: ./assets, if it is one]"),
    option(
        "--bundle-script",
        type=click.Choice(["auto", "always", "never"]),
        default="auto",
        help="Whether to execute the eg2_host.py of --assets. auto avoids it for --text-only, if it can.",
    ),
    option(
        "--precision",
        type=click.Choice(["auto", "float32", "int8"]),
        default="auto",
        help="Of the CPU's arithmetic.",
    ),
    option(
        "--kernels",
        metavar="SET",
        default="auto",
        help="The instruction set for int8: auto, avx512vnni, avxvnni, avx512, avx2, i8mm, dotprod; none for ONNX Runtime.",
    ),
    option("--text-only", is_flag=True, help="Load no vision or audio tower."),
    option(
        "--runtime",
        type=click.Choice(["auto", "transformers"]),
        default="auto",
        help="auto takes sentence-transformers only for other models, and on a GPU.",
    ),
    option("--trust-remote-code", is_flag=True, help="Let a model run the code that comes with it."),
    option("--model-task", help="The `task` that such code wants, as in `retrieval`."),
    option("--ray-address", help="Run the models on a Ray Serve cluster; `local` starts one."),
    option("--replicas", type=click.IntRange(1), help="On Ray.  [default: one a card, or else one a node]"),
)
