"""`crossfind models`."""

from pathlib import Path
from typing import Any

import click

from app.cli.options import model_flags, model_options
from app.cli.serve import serve
from index.errors import SetupError

_SIDE_MODELS = ("speech", "rerank")


@click.group()
def models() -> None:
    """Prepare the models."""


def _report(role: str, model: str, folder: Path) -> None:
    # The cache stores each file once and links to it, so links are resolved to count each file once.
    files = {path.resolve() for path in folder.rglob("*") if path.is_file()}
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    click.echo(f"{role:11}{model}, {megabytes:,.0f} MB, in {folder}")


@models.command(params=[each for each in serve.params if each.name in ("speech_model", "rerank_model")])
@model_flags
@click.option(
    "--without", type=click.Choice(_SIDE_MODELS), multiple=True, help="Leave this model out. Repeatable."
)
def download(without: tuple[str, ...], **given: Any) -> None:
    """Download all that a server with these flags will need, for a machine that will be offline."""
    from app.models.embedder.download_progress import follow
    from app.models.embedder.loader import download_embedder
    from app.models.reranker.cross_encoder import CROSS_ENCODER
    from app.models.speech.whisper import WHISPER

    options, failures = model_options(given), []
    try:
        if folder := download_embedder(options):
            _report("embedding", options.model, folder)
        else:
            click.echo(f"{'embedding':11}the card's bundle, which needs no download")
    except SetupError as error:
        failures.append(error.message)
    for side in (WHISPER, CROSS_ENCODER):
        model = given[f"{side.name}_model"]
        if side.name in without:
            click.echo(f"{side.name:11}left out")
            continue
        try:
            follow(side.download(model))
            side.contents(folder := side.folder(model))
            _report(side.name, model, folder)
        except SetupError as error:
            failures.append(error.message)
    click.echo(f"{'ocr':11}installed with crossfind")
    if failures:
        raise SetupError(" ".join(dict.fromkeys(failures)))
