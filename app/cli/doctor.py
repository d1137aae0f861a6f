"""`crossfind doctor`."""

import asyncio
import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from app.cli.options import json_flag, model_flags, model_options
from app.models.embedder.options import ModelOptions
from index.errors import SetupError

if TYPE_CHECKING:
    from app.maintenance.verification import Finding
    from app.models.embedder.scheduler import Scheduler

_SUMMARY = ("driver", "card", "bundle", "ocr")


def _ocr_languages() -> str:
    from app.models.ocr.tesseract import LANGUAGES, installed

    tesseract = installed()
    if not tesseract.missing:
        return f"Tesseract reads {', '.join(LANGUAGES)}"
    lacking = [
        script for script, languages in LANGUAGES.items() if not tesseract.languages.issuperset(languages)
    ]
    cause = "lacks languages" if tesseract.program else "is not installed"
    return f"Tesseract {cause}. To read {', '.join(lacking)}, run: {tesseract.install_command}"


def _surroundings(options: ModelOptions, *, with_tensors: bool) -> dict[str, Any]:
    from app.models.embedder.card import survey
    from app.models.embedder.card.bundle import find_bundle, unnamed_assets
    from app.models.embedder.loader import card_index

    bundle, graphs = "none given (--assets)", []
    contents: dict[str, Any] | None = None
    if assets := options.assets or unnamed_assets(options):
        folder, script = assets.expanduser().absolute(), None
        try:
            found = find_bundle(assets)
            folder, script = found.folder, found.host_script
            bundle = f"{folder}, {'from export-axcl' if found.manifest else 'the published layout'}"
        except SetupError as fault:
            bundle = fault.message
        contents = {"folder": str(folder), "script": script and str(script), **survey.files(folder)}
        if with_tensors and options.device != "cpu" and not options.ray_address:
            graphs = [folder / name for name in contents["files"] if name.endswith(".axmodel")]
    driver, tensors = survey.ask_driver(graphs, card_index(options))
    if contents:
        names = [str(path.relative_to(contents["folder"])) for path in graphs]
        contents["graphs"] = dict(zip(names, tensors, strict=True))
    cards = survey.pcie_cards()
    addresses = ", ".join(str(card["address"]) for card in cards)
    return {
        "driver": driver,
        "card": f"on PCIe at {addresses}" if cards else "none on PCIe",
        "bundle": bundle,
        "ocr": _ocr_languages(),
        "versions": survey.versions(),
        "machine": survey.machine(),
        "pcie": cards,
        "installation": survey.installation(),
        "contents": contents,
    }


def _line(finding: "Finding") -> str:
    start = f"{finding.modality:8}{finding.name:18}{finding.tokens:5} tokens"
    if finding.cosine is None:
        return (
            f"{start}  skipped: {finding.skipped}" if finding.skipped else f"{start}  FAILED: {finding.error}"
        )
    verdict = f"  FAILED {finding.error or ''}" if finding.failed else ""
    return f"{start}  cosine {finding.cosine:.5f}  {finding.ms:7.0f} ms{verdict}"


def _warm_up(scheduler: "Scheduler") -> None:
    """Loads each tower, so that the reported times do not include loading."""
    from app.models.inference.model import probe

    for modality in ("text", "image", "audio"):
        if modality in scheduler.embedder.info.modalities:
            error = probe(scheduler, modality).exception()
            if isinstance(error, SetupError):
                raise error


def _check(options: ModelOptions, full: bool, report: dict[str, Any], say: Callable[[str], None]) -> None:
    """Compares the model's vectors with the reference. Fills in `report` step by step, so a failure keeps the earlier results."""
    from app.maintenance import verification
    from app.models.embedder.gemma import spec
    from app.models.embedder.loader import load_embedder
    from app.models.embedder.reference import load_cases
    from app.models.embedder.scheduler import Scheduler

    findings = []
    with closing(Scheduler(load_embedder(options))) as scheduler:
        info, status = scheduler.embedder.info, scheduler.embedder.status()
        report |= status | {"model": info.name, "revision": info.revision}
        say(f"{'model':8}{info.name} ({info.revision[:10]})")
        for name, tower in status["towers"].items():
            overflow = "; longer inputs on the cpu" if "overflow" in tower else ""
            precision = f" in {tower['precision']}" if "precision" in tower else ""
            kernels = f" with {tower['kernels']} kernels" if tower.get("kernels") else ""
            say(
                f"{name:8}{tower['device']}{precision}{kernels}, up to {tower['max_tokens']} tokens{overflow}"
            )
        if info.revision != spec.REVISION:
            raise SetupError(
                f"There are reference vectors only for {spec.MODEL}, so {info.name} cannot be checked."
            )
        _warm_up(scheduler)
        say("")
        for case in load_cases():
            if full or verification.is_quick(case):
                findings.append(asyncio.run(verification.verify(scheduler, case)))
                report["inputs"].append(asdict(findings[-1]))
                say(_line(findings[-1]))
    if failed := [finding.name for finding in findings if finding.failed]:
        raise SetupError(
            f"These inputs failed, or are below a cosine of {verification.MIN_COSINE}: {', '.join(failed)}. "
            "Compare with --device cpu; on a card, check the bundle's files and its calibration."
        )
    say(f"\nAll {sum(finding.cosine is not None for finding in findings)} inputs tried match the reference.")


@click.command()
@model_flags
@click.option("--full", is_flag=True, help="Also test the longest inputs, which take minutes on a CPU.")
@json_flag
def doctor(full: bool, as_json: bool, **given: Any) -> None:
    """Check that the model gives correct vectors on this machine.

    This embeds some test inputs, and compares the vectors with reference vectors. It also checks the Axera card,
    its driver and its bundle. If a server is using the card, stop the server first.
    """

    def say(line: str) -> None:
        if not as_json:
            click.echo(line)

    options = model_options(given)
    report = _surroundings(options, with_tensors=as_json)
    report.update(ok=False, error=None, inputs=[])
    for name in _SUMMARY:
        say(f"{name:8}{report[name]}")
    try:
        _check(options, full, report, say)
        report["ok"] = True
    except Exception as error:
        report["error"] = str(error)
        raise
    finally:
        if as_json:
            click.echo(json.dumps(report, indent=2))
