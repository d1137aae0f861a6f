"""`crossfind export-axcl`."""

from pathlib import Path
from typing import Any

import click

from app.cli.options import FOLDER, checkpoint_flags, model_options, option


@click.command("export-axcl")
@click.argument("folder", metavar="DIR", type=FOLDER)
@option(
    "--calibrate",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of typical texts, pictures and sounds, from which the calibration data are made.  [default: the bundled samples]",
)
@checkpoint_flags
def export_axcl(folder: Path, calibrate: Path | None, **given: Any) -> None:
    """Export the model for the Axera card's compiler.

    This writes the model's graphs, its tables and calibration data into DIR. Pulsar2 then compiles them into a
    bundle for --assets.
    """
    from app.maintenance.calibration_inputs import calibration_inputs
    from app.models.embedder.card.export import export_bundle
    from app.models.embedder.gemma.checkpoint import open_checkpoint

    options = model_options(given)
    checkpoint = open_checkpoint(options.model)
    export_bundle(
        checkpoint, folder, list(calibration_inputs(calibrate, checkpoint.prompts)), options.threads
    )
    click.echo(f"Run {folder / 'build.sh'} under Pulsar2, then: crossfind doctor --assets {folder}")
