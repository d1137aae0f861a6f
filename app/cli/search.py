"""`crossfind search`."""

import base64
import json
import os
import shutil
import textwrap
import warnings
from pathlib import Path
from typing import Any, get_args

import click

from app.cli.options import option
from app.cli.remote import Remote, print_json, printable, remote_flags, route
from app.runtime import readings, spans
from index.contract import DEFAULT_FLOOR, MODALITIES, ReadingKind, about_of
from index.errors import InvalidInput

_SHOWN_CHARACTERS = 300


def _medium_field(word: str) -> str | None:
    """Returns the query's field for an argument that is the path of a picture, a recording or a video."""
    is_file = os.path.isfile(word)  # noqa: PTH113 - Path raises on a sentence too long for a name.
    is_like_a_path = "/" in word and " " not in word
    if not is_file and not is_like_a_path:
        return None
    from app.media import formats

    if is_file and Path(word).stat().st_size and (field := formats.medium_field(Path(word))):
        return field
    if is_like_a_path and word.lower().endswith(formats.MEDIA_SUFFIXES):
        raise InvalidInput(f"{word} is missing, or is not a picture, a recording or a video. Check the path.")
    return None


def _query(words: tuple[str, ...]) -> str | dict[str, Any]:
    query: dict[str, Any] = {}
    text = []
    for word in words:
        if field := _medium_field(word):
            query.setdefault(field, []).append(base64.b64encode(Path(word).read_bytes()).decode())
        else:
            text.append(os.fsencode(word).decode(errors="replace"))
    return query | {"text": " ".join(text) or None} if query else " ".join(text)


def local_time_zone() -> str | None:
    """Returns this machine's IANA zone, or None if the zone has no such name. The server then uses its own zone."""
    import tzlocal

    with warnings.catch_warnings(action="ignore"):
        try:
            return tzlocal.get_localzone_name()
        except (LookupError, ValueError, OSError):
            return None


def _remarks(hit: dict[str, Any]) -> str:
    day, similar = str(about_of(hit["metadata"]).get("date") or "")[:10], len(hit.get("similar", ()))
    folded = f"and {similar} similar file{'s' * (similar > 1)}" if similar else ""
    return printable(", ".join(filter(None, (day, folded, "weak match" if hit.get("weak") else ""))))


def show_hit(number: int, hit: dict[str, Any]) -> None:
    score = hit.get("relevance", hit["score"] if hit["similarity"] is None else hit["similarity"])
    name = click.style(printable(hit["id"]), bold=True)
    place = printable(", ".join(filter(None, (hit["modality"], spans.described(hit["span"])))))
    click.echo(f"{number:2}. {score:.3f}  {name}  ({place})")
    text = printable(": ".join(filter(None, (hit["title"], hit["text"]))))
    text = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
    if text:
        width = min(110, shutil.get_terminal_size().columns)
        click.echo(textwrap.fill(text, width, initial_indent=" " * 4, subsequent_indent=" " * 4))
    if remarks := _remarks(hit):
        click.secho(f"    {remarks}", dim=True)


@click.command()
@click.argument("name")
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@option("--limit", type=click.IntRange(1), default=10, help="Show at most this many hits.")
@option(
    "--mode",
    type=click.Choice(["auto", "vector", "keyword", "hybrid"]),
    default="auto",
    help="How to rank the hits: vector by meaning, keyword by words, and hybrid by both. auto uses both, and also understands dates, kinds of file, people and places.",
)
@option("--offset", type=click.IntRange(0), help="Skip this many hits.")
@option(
    "--min-relevance",
    type=click.FloatRange(0, 1),
    help=f"In auto mode, leave out the hits whose relevance is below this number. Give 0 to see weak hits too.  [default: {DEFAULT_FLOOR}]",
)
@option(
    "--ignore",
    type=click.Choice([*get_args(ReadingKind), "all"]),
    multiple=True,
    help="Do not interpret this kind of phrase in the query. With `date`, for example, 'March 2023' is searched for as ordinary words. Can be given more than once.",
)
@option(
    "--time-zone",
    metavar="NAME",
    help="The time zone in which dates such as 'yesterday' are read, such as Europe/Paris.  [default: this machine's]",
)
@option(
    "--rerank",
    is_flag=True,
    help="Reorder the best passages with a second model, which reads each beside the query. This takes seconds.",
)
@option(
    "--modality",
    type=click.Choice(MODALITIES),
    multiple=True,
    help="Show only hits of this modality. Can be given more than once.",
)
@option(
    "--filter",
    type=json.loads,
    metavar="JSON",
    help='Search only the items whose metadata match this filter, such as {"_file.type": "application/pdf"}.',
)
@option("--per-item", type=click.IntRange(1), help="Show at most this many hits from one item.")
@option(
    "--per-file",
    type=click.IntRange(1),
    help="Show at most this many hits from one file. The rows of a table count as one file.",
)
@option(
    "--group-by",
    metavar="FIELD",
    help="Group the hits by this metadata field, and show at most --per-group hits for each of its values.",
)
@option(
    "--per-group",
    type=click.IntRange(1),
    help="With --group-by, show at most this many hits from each group.  [default: 1]",
)
@option("--per-modality", type=click.IntRange(1), help="Show at most this many hits of each modality.")
@option(
    "--min-similarity",
    type=float,
    help="Leave out the hits whose cosine similarity to the query is below this number.",
)
@option(
    "--dimensions", type=int, help="Search with the vectors shortened to this many dimensions, such as 256."
)
@remote_flags
def search(
    name: str, words: tuple[str, ...], url: str, api_key: str | None, as_json: bool, **fields: Any
) -> None:
    """Search a collection.

    NAME is the collection. QUERY is words, or the path of a picture, a recording or a video to search by.
    """
    request = fields | {
        "query": _query(words),
        "modality": fields["modality"] or None,
        "operators": True,
        "ignore": "all" in fields["ignore"] or fields["ignore"],
        "time_zone": fields["time_zone"] or local_time_zone(),
    }
    if fields["mode"] == "auto" and fields["min_relevance"] is None:
        request["min_relevance"] = DEFAULT_FLOOR
    reply = Remote(url, api_key).call("POST", route(name, "search"), request)
    if as_json:
        print_json(reply)
        return
    if understood := [(each["kind"], each["text"], each["value"]) for each in reply.get("understood", ())]:
        flags = " ".join(dict.fromkeys(f"--ignore {kind}" for kind, _, _ in understood))
        click.echo(
            printable(f"Understood {readings.described(understood)}. To switch that off, add {flags}.")
        )
    for number, hit in enumerate(reply["results"], 1):
        show_hit(number, hit)
    if "hint" in reply:
        click.echo(printable(reply["hint"]), err=True)
    if not reply["results"]:
        click.echo("No hits." + " Add --min-relevance 0 to see weak ones." * reply.get("left_out", False))
    elif reply.get("left_out"):
        click.echo("Weaker hits were left out. Add --min-relevance 0 to see them.")
