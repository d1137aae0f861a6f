"""Converts a search request to a query, and the results to a reply. Get and delete share its limit and filter."""

from typing import Any, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import UNSET

from app.api import inputs, presenters
from app.api.links import Links
from app.api.search_schemas import FacetValue, SearchHit, SearchReply, SearchRequest, Understood
from app.models.inference.content import Content
from app.runtime.limits import Limits
from app.search.run_search import Found
from index.contract import DEFAULT_FLOOR, Modality, ReadingKind
from index.errors import InvalidInput, located, nearest, shown
from index.filters import conditions
from index.filters.metadata import check_nesting
from index.keywords.words import check_query, split_exclusions
from index.ranking.query import Hit, Mode, Page, Query, Reading, Sort

_DEFAULT_LIMIT = 10
_LONGEST_KEYWORD_QUERY = 1 << 16
_MOST_HINTED = 5


class ParsedSearch(NamedTuple):
    query: Query
    content: Content | None  # What to embed for the query.
    exclusions: list[Reading]  # The -word operators that were taken out of the query.


def result_limit(asked: int | None, default: int, limits: Limits) -> int:
    if asked is not None and asked > limits.results:
        raise InvalidInput(f"limit is {asked}, {limits.over('results')}.", "limit")
    return asked or min(default, limits.results)


def parse_filter(wire_filter: dict[str, Any] | None, limits: Limits) -> conditions.Filter | None:
    if not wire_filter:
        return None
    with located("filter"):
        # The size is checked first, because that check does not walk through long lists.
        conditions.check_size(wire_filter)
        check_nesting(wire_filter, limits.nesting)
        return conditions.parse(wire_filter)


def id_list(ids: list[str | int] | None, limits: Limits, param: str) -> list[str] | None:
    if ids and len(ids) > limits.items:
        raise InvalidInput(f"There are {len(ids)} ids, {limits.over('items')}.", param)
    return None if ids is None else list(map(str, ids))


def hint(page: Page) -> str | None:
    """Explains a filter that is probably mistyped."""
    if not page.absent_fields:
        return None
    fields = " or ".join(map(shown, page.absent_fields[:_MOST_HINTED]))
    return (
        f"No item has the field {fields}. Names are case-sensitive, and take no 'metadata.' in front. "
        "A file's own facts are under '_file.', as in '_file.date'."
    )


def modality_list(modality: Modality | list[Modality] | None) -> list[Modality] | None:
    return [modality] if isinstance(modality, str) else modality


def _words(content: Content | None) -> str:
    return " ".join(segment for segment in content or () if isinstance(segment, str))


def _check_keywords(words: str) -> None:
    if len(words) > _LONGEST_KEYWORD_QUERY:
        raise InvalidInput(
            f"A keyword query may have at most {_LONGEST_KEYWORD_QUERY} characters, not {len(words)}.",
            "query",
        )
    check_query(words)


def _checked_mode(data: SearchRequest, words: str) -> Mode:
    """Returns the mode to search in. Refuses a bad keyword query before any time is spent on embedding it."""
    mode = data.mode or ("auto" if words.strip() else "vector")
    try:
        if mode != "vector":
            _check_keywords(words)
    except InvalidInput:
        needs_keywords = (data.mode, data.min_relevance, data.operators or None, data.vector, data.file)
        if any(each is not None for each in needs_keywords):
            raise
        return "vector"  # A whole document may be sent as the query. It is searched by its meaning alone.
    return mode


def _check_source(data: SearchRequest, mode: Mode, content: Content | None, has_media: bool) -> None:
    sources = [name for name in ("query", "vector", "like", "file") if getattr(data, name) is not None]
    # In hybrid and auto mode, a text query may come with a vector or a file, which then supplies the query vector.
    is_paired = (
        mode in ("hybrid", "auto") and sources in (["query", "vector"], ["query", "file"]) and not has_media
    )
    if (data.file is None) != (not data.filename):
        raise InvalidInput("`file` and `filename` go together. Give both, or neither.", "file")
    if len(sources) != 1 and not is_paired:
        raise InvalidInput(
            "Give exactly one of query, vector, like and file.", sources[-1] if sources else "query"
        )
    if content is not None and not has_media and not _words(content).strip():
        raise InvalidInput("The query is empty.", "query")
    if mode == "keyword" and (has_media or sources != ["query"]):
        raise InvalidInput(
            "A keyword search takes a query of text alone. To search by media, a vector or an item, use another mode.",
            "mode",
        )
    if data.rerank and (has_media or content is None):
        raise InvalidInput(
            "Reranking needs a query of text alone. Leave out `rerank`, or search with words only.", "rerank"
        )


def _check_options(data: SearchRequest, mode: Mode) -> None:
    if mode == "keyword" and data.min_similarity is not None:
        raise InvalidInput(
            "A keyword search has no similarity, so min_similarity cannot apply. Leave it out, or use hybrid mode.",
            "min_similarity",
        )
    if mode != "auto" and data.min_relevance is not None:
        raise InvalidInput(
            'Only "mode": "auto" gives hits a relevance. Use that mode, or leave out min_relevance.',
            "min_relevance",
        )
    if data.per_group and not data.group_by:
        raise InvalidInput("per_group goes with group_by, which names a metadata field.", "per_group")
    if data.rerank and data.sort:
        raise InvalidInput("rerank and sort both set the order. Give one of them.", "sort")
    for number, name in enumerate(data.fields or ()):
        if name not in SearchHit.__struct_fields__:
            guess = nearest(name, SearchHit.__struct_fields__)
            raise InvalidInput(
                f"A hit has no field {shown(name)}. Did you mean {guess!r}?", f"fields[{number}]"
            )


def _without_exclusions(content: Content, has_media: bool) -> tuple[Content, dict[str, str]]:
    split = {each: split_exclusions(each) for each in content if isinstance(each, str)}
    rest = tuple(split[each][0] if isinstance(each, str) else each for each in content)
    if not has_media and not _words(rest).strip():
        raise InvalidInput(
            "The query only leaves words out. Add a word to look for. To search for a word that starts with a minus, put it in quotes.",
            "query",
        )
    return rest, {typed: phrase for _, phrases in split.values() for typed, phrase in phrases.items()}


def _ignored(ignore: bool | ReadingKind | list[ReadingKind] | None) -> frozenset[ReadingKind]:
    if ignore is True:
        return frozenset(get_args(ReadingKind))
    return frozenset([ignore] if isinstance(ignore, str) else ignore or ())


def _time_zone(name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        raise InvalidInput(
            f"There is no time zone {shown(name)}. Give an IANA name, such as 'Europe/Paris'.", "time_zone"
        ) from None


def _wants_vectors(data: SearchRequest) -> bool:
    return bool(data.include_vectors) or "vector" in (data.fields or ())


def parse(data: SearchRequest, content: Content | None, limits: Limits) -> ParsedSearch:
    """Validates a search request, and fills in its defaults."""
    has_media = any(not isinstance(segment, str) for segment in content or ())
    mode, ignored, excluded = _checked_mode(data, _words(content)), _ignored(data.ignore), dict[str, str]()
    _check_source(data, mode, content, has_media)
    _check_options(data, mode)
    if mode == "auto" and content and data.operators and "exclude" not in ignored:
        content, excluded = _without_exclusions(content, has_media)
    # Every part matches a little. So unless the caller sets a floor, only strong hits are sorted or counted.
    match_floor = DEFAULT_FLOOR if data.min_relevance is None else data.min_relevance
    query = Query(
        vector=None if data.vector is None else inputs.unit_vector(data.vector),
        text=_words(content),
        mode=mode,
        limit=result_limit(data.limit, _DEFAULT_LIMIT, limits),
        offset=data.offset or 0,
        filter=parse_filter(data.filter, limits),
        ids=id_list(data.ids, limits, "ids"),
        modalities=modality_list(data.modality),
        dimensions=data.dimensions,
        exact=bool(data.exact),
        min_similarity=data.min_similarity,
        min_relevance=data.min_relevance or 0,
        min_match_relevance=match_floor if mode == "auto" else 0,
        per_item=data.per_item,
        per_modality=data.per_modality,
        per_file=data.per_file,
        group_by=data.group_by,
        per_group=data.per_group or 1,
        operators=bool(data.operators),
        ignored=ignored,
        time_zone=_time_zone(data.time_zone),
        excluded=list(dict.fromkeys(excluded.values())),
        is_of_words=content is not None and not has_media and data.file is None,
        is_of_picture=[getattr(each, "field", None) for each in content or () if each] == ["image"],
        rerank=bool(data.rerank),
        sort=Sort(data.sort.field, data.sort.order == "desc") if data.sort else None,
        facets=list(dict.fromkeys(data.facets or ())),
        context=data.context or 0,
        with_vectors=_wants_vectors(data),
    )
    return ParsedSearch(
        query, content, [Reading("exclude", f"-{each}", each.strip('"')) for each in excluded]
    )


def _hit(links: Links, data: SearchRequest, found: Hit) -> Any:
    hit = presenters.hit(links, found, with_vector=_wants_vectors(data))
    if data.context is not None:
        hit.context = found.context or found.part.text
    if data.explain:
        hit.explain = found.candidate.signals
    if data.fields is None:
        return hit
    return {name: None if (value := getattr(hit, name)) is UNSET else value for name in data.fields}


def reply(links: Links, data: SearchRequest, parsed: ParsedSearch, found: Found) -> SearchReply:
    page, is_auto = found.page, parsed.query.mode == "auto"
    facets = {field: [FacetValue(*each) for each in values] for field, values in page.facets.items()}
    return SearchReply(
        [_hit(links, data, hit) for hit in page.hits],
        page.plan,
        {"embed_ms": round(found.embed_ms, 2), "search_ms": round(found.search_ms, 2)},
        found.vector.tolist() if data.include_vectors and found.vector is not None else UNSET,
        page.left_out if is_auto else UNSET,
        [Understood(*each) for each in (*page.understood, *parsed.exclusions)] if is_auto else UNSET,
        UNSET if data.facets is None else facets,
        page.truncated if data.sort or data.facets else UNSET,
        hint=hint(page) or UNSET,
    )
