"""The `crossfind` command."""

import logging
import signal
import sys

import click

from app.cli.add import add
from app.cli.collections import collections, export
from app.cli.doctor import doctor
from app.cli.duplicates import duplicates
from app.cli.export_axcl import export_axcl
from app.cli.grpc import grpc
from app.cli.keys import keys
from app.cli.mcp import mcp
from app.cli.models import models
from app.cli.search import search
from app.cli.serve import serve
from app.cli.service import service
from app.cli.status import retry, status
from app.cli.upkeep import backup, check, restore
from app.cli.watch import forget, move, scan, unwatch, watch
from app.runtime.credentials import RedactingFormatter, redacted
from index.errors import CrossfindError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="crossfind", prog_name="crossfind")
def crossfind() -> None:
    """Search text, images, audio and video on one small machine.

    Each flag is also a variable: --api-key is CROSSFIND_API_KEY. One that confirms a loss is not.
    """


for command in (serve, watch, scan, move, unwatch, forget, add, search, collections, status, retry, export):
    crossfind.add_command(command)
for command in (duplicates, service, models, keys, mcp, backup, restore, check, doctor, export_axcl, grpc):
    crossfind.add_command(command)


def main() -> None:
    """Runs the command line. A failure is printed as one line, with the cause and the remedy."""
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("app").setLevel(logging.INFO)
    # These signals cause a normal exit, which unloads the card and removes unfinished files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(crossfind.main(prog_name="crossfind", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        message, exit_code = f"{error.format_message()} See --help.", error.exit_code
    except click.Abort:
        message, exit_code = "Interrupted.", 130
    except CrossfindError as error:
        message, exit_code = error.message, 1
    except OSError as error:
        message, exit_code = f"{error.filename or 'A file operation failed'}: {error.strerror or error}.", 1
    click.echo(f"crossfind: {' '.join(redacted(message).split())}", err=True)
    sys.exit(exit_code)
