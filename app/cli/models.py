"""`crossfind models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.cli.options import model_flags, model_options
from app.cli.serve import serve
from app.models.embedder.options import speech_options
from index.errors import SetupError

if TYPE_CHECKING:
    from app.models.embedder.side_models import SideModel

_SIDE_MODELS = ("speech", "rerank")
_FLAGS = ("speech_model", "second_speech_model", "speech_url", "rerank_model")


@click.group()
def models() -> None:
    """Download the models ahead of time."""


def _report(role: str, model: str, folder: Path) -> None:
    # The cache stores each file once and links to it, so links are resolved to count each file once.
    files = {path.resolve() for path in folder.rglob("*") if path.is_file()}
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    click.echo(f"{role:11}{model}, {megabytes:,.0f} MB, in {folder}")


def _fetch(side: "SideModel", model: str, failures: list[str]) -> bool:
    from app.models.embedder.download_progress import follow

    try:
        follow(side.download(model))
        side.contents(folder := side.folder(model))
    except SetupError as error:
        failures.append(error.message)
        return False
    _report(side.name, model, folder)
    return True


@models.command(params=[each for each in serve.params if each.name in _FLAGS])
@model_flags
@click.option(
    "--without",
    type=click.Choice(_SIDE_MODELS),
    multiple=True,
    help="Do not download this model. Can be given more than once.",
)
def download(without: tuple[str, ...], **given: Any) -> None:
    """Download every model that the server will need.

    Use this to prepare a machine that will be offline. Give the same model flags that you will give to `crossfind
    serve`.
    """
    from app.models.embedder.loader import download_embedder
    from app.models.reranker.cross_encoder import CROSS_ENCODER
    from app.models.speech.files import SPEECH, WHISPER, is_parakeet

    options = model_options(given)
    failures: list[str] = []
    try:
        if folder := download_embedder(options):
            _report("embedding", options.model, folder)
        else:
            click.echo(f"{'embedding':11}the card's bundle, which needs no download")
    except SetupError as error:
        failures.append(error.message)
    speech = speech_options(given)
    if "speech" in without or speech.url:
        click.echo(f"{'speech':11}{'left to the server of --speech-url' if speech.url else 'left out'}")
    elif _fetch(SPEECH, speech.model, failures) and speech.second_model and is_parakeet(speech.model):
        _fetch(WHISPER, speech.second_model, failures)
    if "rerank" in without:
        click.echo(f"{'rerank':11}left out")
    else:
        _fetch(CROSS_ENCODER, given["rerank_model"], failures)
    click.echo(f"{'ocr':11}installed with crossfind")
    if failures:
        raise SetupError(" ".join(dict.fromkeys(failures)))
