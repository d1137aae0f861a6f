"""`crossfind bench`."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import psutil

from app.cli.options import exclude_flag, json_flag, model_flags, model_options
from app.cli.remote import counted, print_json, printable, shown_duration, shown_size
from app.cli.serve import serve
from app.models.embedder.options import speech_options
from index.errors import SetupError

if TYPE_CHECKING:
    from app.benchmark.estimate import Estimate

_BUSY_PERCENT = 30
_BUSY = (
    "Other work is using the processor, so the rates will be too low, and OCR and speech will wait for it. "
    "If that work is crossfind's indexing, run `crossfind pause` first."
)
_RATES: dict[str, tuple[str, Callable[[float], str]]] = {
    "query": ("Embed a query", lambda seconds: f"{1000 * seconds:,.0f} ms"),
    "text_token": ("Embed text", lambda seconds: f"{1 / seconds:,.0f} tokens a second"),
    "photo": ("Embed a photo", "{:.2f} s".format),
    "page_picture": ("Embed a page's picture", "{:.2f} s".format),
    "sound_second": ("Embed sound", lambda seconds: f"{1 / seconds:.1f} times real time"),
    "ocr_photo": ("Look for text in a photo", "{:.2f} s".format),
    "ocr_page": ("Read a scanned page", "{:.2f} s".format),
    "speech_second": ("Transcribe speech", lambda seconds: f"{1 / seconds:.1f} times real time"),
}
_STAGES = {
    "reading": "Reading the files",
    "text": "Embedding text",
    "pictures": "Embedding pictures",
    "sound": "Embedding sound",
    "ocr": "OCR",
    "speech": "Transcribing",
}


def _row(label: str, value: str) -> str:
    return f"{label:26}{value}"


def _device(status: dict[str, Any]) -> str:
    text = status.get("towers", {}).get("text", {})
    kernels = text.get("kernels") and f"{text['kernels']} kernels"
    return ", ".join(filter(None, (status["device"], text.get("precision"), kernels)))


def _estimate_lines(found: "Estimate") -> list[str]:
    left_out = [label for stage, label in _STAGES.items() if stage not in found.seconds]
    return [
        f"\nTo index {counted(found.files, 'file')} ({shown_size(found.file_bytes)}), judging by {found.sampled:,} of them:",
        *(
            _row(_STAGES[stage], shown_duration(seconds))
            for stage, seconds in found.seconds.items()
            if seconds
        ),
        _row("In all", f"about {shown_duration(sum(found.seconds.values()))}"),
        _row("Disk for the index", f"about {shown_size(found.disk_bytes)}"),
        *[f"Not measured, and so not counted: {', '.join(left_out)}."] * bool(left_out),
    ]


@click.command(params=[each for each in serve.params if "speech_" in str(each.name)])
@click.argument("folders", metavar="[FOLDER]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@model_flags
@exclude_flag
@click.option(
    "--without",
    type=click.Choice(["ocr", "speech"]),
    multiple=True,
    help="Do not measure this model, and leave its work out of the estimate. Can be given more than once.",
)
@json_flag
def bench(
    folders: tuple[Path, ...], exclude: tuple[str, ...], without: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Estimate the time and disk space that indexing will take.

    This measures how fast the models run on this machine, and applies those rates to the files in each FOLDER. It
    takes under a minute, once the models have been downloaded and used. It stores nothing, and needs no server.
    """
    from app.benchmark import rates
    from app.benchmark.estimate import estimate
    from app.cli.file_walk import walk
    from app.models.embedder.card.survey import described_machine
    from app.models.embedder.loader import load_embedder
    from app.models.embedder.scheduler import Scheduler
    from app.models.recogniser import open_recogniser

    def say(line: str) -> None:
        if not as_json:
            click.echo(line)

    options, found, failures = model_options(given), rates.Rates(), []
    report: dict[str, Any] = {"machine": described_machine()}
    say(_row("Machine", report["machine"]))
    if psutil.cpu_percent(0.3) > _BUSY_PERCENT:
        click.echo(_BUSY, err=True)
    with (
        closing(Scheduler(load_embedder(options))) as scheduler,
        closing(open_recogniser(speech_options(given), options, lambda: scheduler.embedder)) as recogniser,
        tempfile.TemporaryDirectory(prefix="crossfind-") as scratch,
    ):
        embedder, samples = scheduler.embedder, rates.Samples()
        report |= {"model": embedder.info.name, "device": _device(embedder.status())}
        say(_row("Model", f"{report['model']} ({report['device']})\n"))
        trials = [rates.embedding(scheduler, samples)]
        if "image" in embedder.info.modalities and "ocr" not in without:
            trials.append(rates.ocr(recogniser, samples))
        if "audio" in embedder.info.modalities and "speech" not in without:
            trials.append(rates.speech(recogniser, samples, Path(scratch)))
        for trial in trials:
            try:
                for name, seconds in trial:
                    setattr(found, name, seconds)
                    say(_row(_RATES[name][0], _RATES[name][1](seconds)))
            except SetupError as error:  # The other models' rates are still worth having.
                failures.append(error.message)
        report["seconds"] = asdict(found)
        if folders:
            files = walk(folders, exclude)
            cost = estimate(files.files.values(), embedder, found, Path(scratch))
            report["estimate"] = asdict(cost)
            say("\n".join(_estimate_lines(cost)))
            for path, cause in files.unreadable.items():
                click.echo(printable(f"Not counted: {path}. {cause}"), err=True)
    if as_json:
        print_json(report)
    if failures:
        raise SetupError(" ".join(failures))
