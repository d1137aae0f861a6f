"""`crossfind doctor`."""

import asyncio
import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.cli.options import json_flag, model_flags, model_options
from app.embed.options import ModelOptions
from index.errors import SetupError

if TYPE_CHECKING:
    from app.embed.scheduler import Scheduler
    from app.upkeep.verification import Finding

_CARD_PCI_DEVICE = "0x0650"


def _surroundings(options: ModelOptions) -> dict[str, str]:
    from app.embed.card.bundle import find_bundle
    from app.embed.devices import axcl

    try:
        driver = ", ".join(axcl.import_axengine().get_available_providers())
    except SetupError as absence:
        driver = absence.message
    devices = Path("/sys/bus/pci/devices").glob("*/device")
    cards = [path.parent.name for path in devices if path.read_text().strip() == _CARD_PCI_DEVICE]
    bundle = "none given (--assets)"
    if options.assets:
        try:
            found = find_bundle(options.assets)
            bundle = f"{found.folder}, {'from export-axcl' if found.manifest else 'the published layout'}"
        except SetupError as fault:
            bundle = fault.message
    return {
        "driver": driver,
        "card": f"on PCIe at {', '.join(cards)}" if cards else "none on PCIe",
        "bundle": bundle,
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
    """So that no time reported holds a tower's loading."""
    from app.inference.model import probe

    for modality in ("text", "image", "audio"):
        if modality in scheduler.embedder.info.modalities:
            error = probe(scheduler, modality).exception()
            if isinstance(error, SetupError):
                raise error


@click.command()
@model_flags
@click.option("--full", is_flag=True, help="Also the longest inputs, which take minutes on a CPU.")
@json_flag
def doctor(full: bool, as_json: bool, **given: Any) -> None:
    """Check the driver, card and bundle, and compare vectors with the reference."""
    from app.embed.gemma import spec
    from app.embed.loading import load_embedder
    from app.embed.reference import load_cases
    from app.embed.scheduler import Scheduler
    from app.upkeep import verification

    def say(line: str) -> None:
        if not as_json:
            click.echo(line)

    options = model_options(given)
    report = _surroundings(options)
    for name, value in report.items():
        say(f"{name:8}{value}")
    findings = []
    with closing(Scheduler(load_embedder(options))) as scheduler:
        info, status = scheduler.embedder.info, scheduler.embedder.status()
        say(f"{'model':8}{info.name} ({info.revision[:10]})")
        for name, tower in status["towers"].items():
            overflow = "; longer inputs on the cpu" if "overflow" in tower else ""
            precision = f" in {tower['precision']}" if "precision" in tower else ""
            say(f"{name:8}{tower['device']}{precision}, up to {tower['max_tokens']} tokens{overflow}")
        if info.revision != spec.REVISION:
            raise SetupError(
                f"There are reference vectors only for {spec.MODEL}, so {info.name} cannot be checked."
            )
        _warm_up(scheduler)
        say("")
        for case in load_cases():
            if full or verification.is_quick(case):
                findings.append(asyncio.run(verification.verify(scheduler, case)))
                say(_line(findings[-1]))
    failed = [finding.name for finding in findings if finding.failed]
    if as_json:
        click.echo(
            json.dumps(report | status | {"ok": not failed, "inputs": list(map(asdict, findings))}, indent=2)
        )
    if failed:
        raise SetupError(
            f"These inputs failed, or are below a cosine of {verification.MIN_COSINE}: {', '.join(failed)}. "
            "Compare with --device cpu; on a card, check the bundle's files and its calibration."
        )
    say(f"\nAll {sum(finding.cosine is not None for finding in findings)} inputs tried match the reference.")
