"""Converts a search request to a query, and the results to a reply. Get and delete share its limit and filter."""

from typing import Any

from msgspec import UNSET

from app.api import inputs, presenters
from app.api.links import Links
from app.api.schemas import FacetValue, SearchHit, SearchReply, SearchRequest
from app.models.inference.content import Content
from app.runtime.limits import Limits
from app.search.run_search import Found
from index.errors import InvalidInput, located, nearest, shown
from index.filters import conditions
from index.filters.metadata import check_nesting
from index.keywords.words import check_query, split_exclusions
from index.ranking.query import Hit, Query, Sort
from index.ranking.relevance import DEFAULT_FLOOR
from index.records.types import Modality

_DEFAULT_LIMIT = 10
_LONGEST_KEYWORD_QUERY = 1 << 16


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


def modality_list(modality: Modality | list[Modality] | None) -> list[Modality] | None:
    return [modality] if isinstance(modality, str) else modality


def _words(content: Content | None) -> str:
    return " ".join(segment for segment in content or () if isinstance(segment, str))


def _check_source(data: SearchRequest, content: Content | None, has_media: bool) -> None:
    mode, words = data.mode or "vector", _words(content)
    sources = [name for name in ("query", "vector", "like", "file") if getattr(data, name) is not None]
    # In hybrid and auto mode, a text query may come with a vector or a file, which then supplies the query vector.
    is_paired = (
        mode in ("hybrid", "auto") and sources in (["query", "vector"], ["query", "file"]) and not has_media
    )
    if (data.file is None) != (not data.filename):
        raise InvalidInput("file and filename go together.", "file")
    if len(sources) != 1 and not is_paired:
        raise InvalidInput(
            "Give exactly one of query, vector, like and file.", sources[-1] if sources else "query"
        )
    if content is not None and not has_media and not words.strip():
        raise InvalidInput("The query is empty.", "query")
    if mode == "keyword" and (has_media or sources != ["query"]):
        raise InvalidInput("A keyword search takes a query of text alone.", "mode")
    if data.rerank and (has_media or content is None):
        raise InvalidInput("Reranking needs a query of text alone.", "rerank")
    if mode != "vector" and len(words) > _LONGEST_KEYWORD_QUERY:
        raise InvalidInput(
            f"A keyword query may have {_LONGEST_KEYWORD_QUERY} characters, not {len(words)}.", "query"
        )


def _check_options(data: SearchRequest) -> None:
    if data.mode == "keyword" and data.min_similarity is not None:
        raise InvalidInput(
            "A keyword search has no similarity to put a floor on. Use hybrid mode.", "min_similarity"
        )
    if data.mode != "auto" and data.min_relevance is not None:
        raise InvalidInput('Only "mode": "auto" gives hits a relevance.', "min_relevance")
    if data.rerank and data.sort:
        raise InvalidInput("rerank and sort both set the order. Give one of them.", "sort")
    for number, name in enumerate(data.fields or ()):
        if name not in SearchHit.__struct_fields__:
            guess = nearest(name, SearchHit.__struct_fields__)
            raise InvalidInput(
                f"A hit has no field {shown(name)}. Did you mean {guess!r}?", f"fields[{number}]"
            )


def _without_exclusions(content: Content, has_media: bool) -> tuple[Content, list[str]]:
    split = {each: split_exclusions(each) for each in content if isinstance(each, str)}
    rest = tuple(split[each][0] if isinstance(each, str) else each for each in content)
    if not has_media and not _words(rest).strip():
        raise InvalidInput(
            "The query only leaves words out. Add one to look for, or put the word with its minus in quotes.",
            "query",
        )
    return rest, [phrase for _, phrases in split.values() for phrase in phrases]


def _wants_vectors(data: SearchRequest) -> bool:
    return bool(data.include_vectors) or "vector" in (data.fields or ())


def parse(data: SearchRequest, content: Content | None, limits: Limits) -> tuple[Query, Content | None]:
    """Validates a search request. Returns the query, and the content to embed for it."""
    has_media = any(not isinstance(segment, str) for segment in content or ())
    mode, excluded = data.mode or "vector", list[str]()
    _check_source(data, content, has_media)
    _check_options(data)
    if mode != "vector":
        check_query(_words(content))  # Refuses a bad query before any time is spent on embedding it.
    if mode == "auto" and content:
        content, excluded = _without_exclusions(content, has_media)
    floor = DEFAULT_FLOOR if data.min_relevance is None else data.min_relevance
    query = Query(
        vector=None if data.vector is None else inputs.unit_vector(data.vector),
        text=_words(content),
        mode=mode,
        limit=result_limit(data.limit, _DEFAULT_LIMIT, limits),
        offset=data.offset or 0,
        filter=parse_filter(data.filter, limits),
        modalities=modality_list(data.modality),
        dimensions=data.dimensions,
        exact=bool(data.exact),
        min_similarity=data.min_similarity,
        min_relevance=floor if mode == "auto" else 0,
        per_item=data.per_item,
        per_modality=data.per_modality,
        excluded=excluded,
        is_of_words=content is not None and not has_media and data.file is None,
        rerank=bool(data.rerank),
        sort=Sort(data.sort.field, data.sort.order == "desc") if data.sort else None,
        facets=list(dict.fromkeys(data.facets or ())),
        context=data.context or 0,
        with_vectors=_wants_vectors(data),
    )
    return query, content


def _hit(links: Links, data: SearchRequest, found: Hit) -> Any:
    hit = presenters.hit(links, found, with_vector=_wants_vectors(data))
    if data.context is not None:
        hit.context = found.context or found.part.text
    if data.explain:
        hit.explain = found.candidate.signals
    if data.fields is None:
        return hit
    return {name: None if (value := getattr(hit, name)) is UNSET else value for name in data.fields}


def reply(links: Links, data: SearchRequest, found: Found) -> SearchReply:
    page = found.page
    facets = {field: [FacetValue(*each) for each in values] for field, values in page.facets.items()}
    return SearchReply(
        [_hit(links, data, hit) for hit in page.hits],
        page.plan,
        {"embed_ms": round(found.embed_ms, 2), "search_ms": round(found.search_ms, 2)},
        found.vector.tolist() if data.include_vectors and found.vector is not None else UNSET,
        page.left_out if data.mode == "auto" else UNSET,
        UNSET if data.facets is None else facets,
        page.truncated if data.sort or data.facets else UNSET,
    )
