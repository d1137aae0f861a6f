"""The `crossfind` command."""

import atexit
import gc
import logging
import signal
import sys
from importlib import import_module

import click

from app.runtime.credentials import RedactingFormatter, redacted
from index.errors import CrossfindError

# The commands of each module in app/cli.
_MODULES = {
    "add": ["add"],
    "ask": ["ask"],
    "bench": ["bench"],
    "collections": ["collections", "export"],
    "doctor": ["doctor"],
    "duplicates": ["duplicates"],
    "export_axcl": ["export-axcl"],
    "grpc": ["grpc"],
    "keys": ["keys"],
    "mcp": ["mcp"],
    "models": ["models"],
    "pause": ["pause", "resume"],
    "search": ["search"],
    "serve": ["serve"],
    "service": ["service"],
    "status": ["status", "retry"],
    "upkeep": ["backup", "restore", "check"],
    "watch": ["watch", "scan", "move", "unwatch", "forget"],
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}


class _Commands(click.Group):
    """Imports only the command that is run, since importing them all takes longer than most requests."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name every command is loaded, so that click can suggest the nearest.
        for name in [cmd_name] if cmd_name in _MODULE_OF else _MODULE_OF:
            self.add_command(getattr(import_module(f"app.cli.{_MODULE_OF[name]}"), name.replace("-", "_")))
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="crossfind", prog_name="crossfind")
def crossfind() -> None:
    """Search text, images, audio and video on one small machine.

    Start a server with `crossfind serve`. Most of the other commands talk to that server.

    Most flags can also be set by an environment variable: --api-key is CROSSFIND_API_KEY. Flags that confirm a
    removal have no variable, so you must type them each time.
    """


def main() -> None:
    """Runs the command line. A failure is printed as one line, with the cause and the remedy."""
    if sys.argv[1:2] not in (["serve"], ["grpc"]):
        # A command's imports make many objects and little garbage, so collections would only slow its start and its exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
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
