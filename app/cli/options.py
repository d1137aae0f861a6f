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
    help="The data folder, which holds the database, the uploaded files and the search indexes.",
)
exclude_flag = option(
    "--exclude",
    multiple=True,
    metavar="PATTERN",
    help="Leave out the files and folders that match this pattern, which is written as in a .gitignore. Can be given more than once.",
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
checkpoint_flags = together(
    option(
        "--model", default=spec.MODEL, help="The embedding model: a Hugging Face model id, or a local folder."
    ),
    option(
        "--cache",
        type=FOLDER,
        help="The folder for the files that crossfind builds from the models' weights. They can be built again.  [default: the user's cache folder]",
    ),
    option(
        "--threads",
        type=click.IntRange(1),
        help="The number of CPU threads that the model uses.  [default: one for each core]",
    ),
)
model_flags = together(
    checkpoint_flags,
    option(
        "--device",
        default="auto",
        help="Where the model runs: cpu, axcl (the first Axera card), axcl:N (card N), or PyTorch's cuda, xpu or mps. auto uses the card if it finds both a card and a bundle, and otherwise the CPU.",
    ),
    option(
        "--assets",
        type=FOLDER,
        help="The folder of the bundle, which is the model compiled for the Axera card.  [default: ./assets, if that holds a bundle]",
    ),
    option(
        "--bundle-script",
        type=click.Choice(["auto", "always", "never"]),
        default="auto",
        help="Whether to run eg2_host.py, the Python script that comes with the bundle in --assets. With --text-only, auto does without the script if it can.",
    ),
    option(
        "--precision",
        type=click.Choice(["auto", "float32", "int8"]),
        default="auto",
        help="The arithmetic that the model uses on the CPU. int8 is faster and takes less memory. auto chooses by the CPU and its memory.",
    ),
    option(
        "--kernels",
        metavar="SET",
        default="auto",
        help="The CPU instructions to use for int8: avx512vnni, avxvnni, avx512, avx2, i8mm or dotprod. auto takes the best that the CPU has, and none uses ONNX Runtime instead.",
    ),
    option(
        "--text-only",
        is_flag=True,
        help="Load only the text part of the model, to save memory. Pictures, sound and video then cannot be embedded.",
    ),
    option(
        "--runtime",
        type=click.Choice(["auto", "transformers"]),
        default="auto",
        help="What runs the model. transformers always uses the sentence-transformers library. auto uses that library only on a GPU, or for a model other than EmbeddingGemma 2.",
    ),
    option(
        "--trust-remote-code",
        is_flag=True,
        help="Let the model run the Python code that comes with it. Read that code first.",
    ),
    option(
        "--model-task",
        help="The `task` argument to pass to a model's own code, such as `retrieval`. See --trust-remote-code.",
    ),
    option(
        "--ray-address",
        help="Run the models on the Ray Serve cluster at this address. `local` starts a cluster on this machine.",
    ),
    option(
        "--replicas",
        type=click.IntRange(1),
        help="With --ray-address, how many copies of the model to run.  [default: one for each card, or else one for each node]",
    ),
)
