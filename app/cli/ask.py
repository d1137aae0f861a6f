"""`crossfind ask`."""

import json
import os
from typing import Any

import click

from app.cli.options import option
from app.cli.remote import Remote, print_json, printable, remote_flags
from app.cli.search import local_time_zone, show_hit
from index.errors import CrossfindError

_HITS_SHOWN = 5


def _as_shown(text: str) -> str:
    """Keeps the answer's lines and spaces, and replaces the characters that could control a terminal."""
    return "".join(each if each.isprintable() or each in "\n\t\u200c\u200d" else " " for each in text)


@click.command()
@click.argument("words", metavar="QUESTION", nargs=-1, required=True)
@click.option(
    "--in",
    "collections",
    multiple=True,
    metavar="NAME",
    help="Search only this collection, instead of all of them. Can be given more than once.",
)
@option(
    "--filter",
    type=json.loads,
    metavar="JSON",
    help='Search only the items whose metadata match this filter, such as {"_file.type": "application/pdf"}.',
)
@remote_flags
def ask(
    words: tuple[str, ...],
    collections: tuple[str, ...],
    filter: Any,
    url: str,
    api_key: str | None,
    as_json: bool,
) -> None:
    """Answer a question from your files, with citations.

    If the server was started with --llm-url, a language model writes the answer. Otherwise the answer quotes your
    files.
    """
    request = {
        "question": os.fsencode(" ".join(words)).decode(errors="replace"),
        "collections": collections or None,
        "filter": filter,
        "time_zone": local_time_zone(),
        "stream": True,
    }
    reply: dict[str, Any] = {}
    for event, reply in Remote(url, api_key).events("/ask", request):
        if event == "text" and not as_json:
            click.echo(_as_shown(reply["text"]), nl=False)
    if as_json:
        print_json(reply)
    else:
        _show_sources(reply)
    if "error" in reply:
        raise CrossfindError(reply["error"]["message"])


def _show_sources(reply: dict[str, Any]) -> None:
    click.echo("\n" * bool(reply["citations"] or reply["hits"]), nl=bool(reply["answer"]))
    for citation in reply["citations"]:
        click.echo(f"[{citation['n']}] {printable(citation['source'])}")
        click.secho(f"    {citation['url']}", dim=True)
    if reply["hits"] and ("error" in reply or not reply["citations"]):
        click.echo(
            "The best hits:"
            if "error" in reply
            else "The answer cites nothing, so check it against the best hits:"
        )
        for number, hit in enumerate(reply["hits"][:_HITS_SHOWN], 1):
            show_hit(number, hit)
    if "hint" in reply:
        click.echo(printable(reply["hint"]), err=True)
