"""Reads what a query says besides its subject: dates, kinds of file, first and latest, exclusions and pages.

This is a small grammar over the words in query_words/. A wrong reading costs more than a missed one, so a word
with other senses is read only where the words around it leave little doubt.
"""

from datetime import date
from typing import Literal, NamedTuple

from app.search.calendar_days import DateRange
from app.search.date_phrases import DateReader
from app.search.query_tokens import IS_CJK, Tokens, known_words
from app.search.small_talk import question_range
from index.facts.month_names import month_names
from index.records.types import FileKind

__all__ = ["DateRange", "Kinds", "Phrase", "load_words", "read_query"]

PhraseKind = Literal["date", "kind", "order", "exclude", "page", "filler"]

_LONGEST_READ = (
    2000  # Characters. A longer query is pasted text, whose dates are not those of the file wanted.
)
_MOST_MODIFIERS = 4  # Words before the kind that is asked for, as in "Grandpa Alan photo".
_MOST_EXCLUDED = 8
_KIND_ROLES = ("kind", "kinds", "weak_kind", "final_kind")
# A query that starts with one of these is about doing something to a kind of file.
_CONVERSIONS = frozenset(
    "convert save export print resize compress edit merge delete send upload download open take make create".split()  # noqa: SIM905
)
_MESSAGES = ("mail", "chat", "message", "recording", "note")
_AFTER_SUBJECT = frozenset(
    ("is", "are", "was", "were", "do", "does", "not", "won", "will", "keeps", "doesn", "isn")
)
_NEVER_EXCLUDED = frozenset(
    "only just sure yet always really very too quite enough all least limited that when if to be so much more".split()  # noqa: SIM905
)


class Kinds(NamedTuple):
    kinds: tuple[FileKind, ...] = ()
    suffixes: tuple[str, ...] = ()


PhraseValue = tuple[DateRange, ...] | Kinds | str | int | None


class Phrase(NamedTuple):
    start: int
    end: int
    kind: PhraseKind
    value: PhraseValue


_KINDS = {
    "photo": Kinds(("photo",)),
    "picture": Kinds(("photo", "screenshot", "scan")),
    "screenshot": Kinds(("screenshot",)),
    "scan": Kinds(("scan",)),
    "video": Kinds(("video",)),
    "recording": Kinds(("recording",)),
    "sound": Kinds(("recording", "video")),
    "document": Kinds(("document", "scan", "note")),
    "note": Kinds(("note", "document")),
    "table": Kinds(("table",)),
    "slides": Kinds(("slides",)),
    "mail": Kinds(("mail",)),
    "chat": Kinds(("chat",)),
    "message": Kinds(("mail", "chat", "recording")),
    "event": Kinds(("event",)),
    "contact": Kinds(("contact",)),
    "word": Kinds(suffixes=("docx", "doc")),
    "jpeg": Kinds(suffixes=("jpg", "jpeg")),
} | {
    suffix: Kinds(suffixes=(suffix,))
    for suffix in ("pdf", "csv", "xlsx", "pptx", "epub", "gif", "png", "mp3")
}


def load_words() -> None:
    """Loads the word lists, so that the first query need not."""
    known_words()
    month_names()


def read_query(
    text: str, today: date, language: str | None = None, time_zone: str | None = None
) -> list[Phrase]:
    """Returns the phrases in order. They do not overlap, and nothing between quotation marks is read.

    `language`, such as "de" or "en-US", settles 03/04/2023. `time_zone`, an IANA name, gives the seasons' hemisphere.
    """
    if len(text) > _LONGEST_READ or not len(tokens := Tokens(text)):
        return []
    phrases = _QueryReader(tokens, DateReader(tokens, today, language, time_zone)).read()
    return [
        each._replace(start=tokens.spans[each.start][0], end=tokens.spans[each.end - 1][1])
        for each in phrases
    ]


class _QueryReader:
    """Its phrases start and end at tokens."""

    def __init__(self, tokens: Tokens, dates: DateReader) -> None:
        self._tokens, self._dates = tokens, dates
        self._start, self._end = question_range(tokens)
        self._phrases: list[Phrase] = []
        # What has been passed so far:
        self._modifiers = 0  # Words that are part of no phrase.
        self._is_in_head = True  # Whether the query's first noun phrase, which names what is wanted, goes on.
        self._has_verb = False
        self._wants_picture = False

    def read(self) -> list[Phrase]:
        tokens, at = self._tokens, self._start
        if at:
            self._phrases.append(Phrase(0, at, "filler", None))
        head = tokens.skip("where_is", at)
        while at < self._end:
            phrase = self._phrase(at)
            if phrase and phrase.end <= self._end:
                self._phrases.append(phrase)
                at = phrase.end
            else:
                end = tokens.skip("idiom", at)
                if at >= head:
                    self._pass(at)
                at = max(end, at + 1)
        if self._end < len(tokens):
            self._phrases.append(Phrase(self._end, len(tokens), "filler", None))
        return self._phrases

    def _pass(self, at: int) -> None:
        roles = self._tokens.roles(at)
        self._has_verb |= "verb" in roles
        if "function" in roles or ("article" in roles and self._modifiers):
            self._is_in_head = False
        elif "article" not in roles and self._tokens.is_word(at) and self._tokens[at] != "s":
            self._modifiers += 1

    def _phrase(self, at: int) -> Phrase | None:
        if self._tokens.find("idiom", at):
            return self._time_order(at)
        if found := self._dates.read(at):
            return Phrase(at, found.end, "date", found.ranges)
        if not self._tokens.roles(at):
            return self._exclusion_before(at)
        return (
            self._exclusion(at)
            or self._page(at)
            or self._order(at)
            or self._kind(at)
            or self._exclusion_before(at)
        )

    def _is_end(self, at: int) -> bool:
        return at >= self._end or self._tokens[at] in ".,;:!?()。"

    def _page(self, at: int) -> Phrase | None:
        tokens = self._tokens
        start = tokens.skip("the", at + (tokens[at] in ("on", "at", "from", "in")))
        if word := tokens.find("page_named", at) or tokens.find("page_named", start):
            is_asked_for = (
                start > at or word.end > at + 2 or self._is_end(word.end) or tokens[word.end] == "of"
            )
            return Phrase(at, word.end, "page", int(word.value)) if is_asked_for else None
        if (word := tokens.find("page", start)) and (number := tokens.number(word.end, 4)):
            is_error = tokens[start - 1] == "error" or tokens[word.end + 1] in ("error", "not")
            is_other = is_error or tokens.find("measure", word.end + 1)
            return None if is_other else Phrase(at, word.end + 1, "page", number)
        if (
            tokens[at] == "on"
            and (word := tokens.find("ordinal", start))
            and tokens[word.end] in ("page", "slide")
        ):
            return Phrase(at, word.end + 1, "page", int(word.value))
        return None

    def _order(self, at: int) -> Phrase | None:
        tokens = self._tokens
        if word := tokens.find("order", at):
            return Phrase(at, tokens.skip("particle", word.end), "order", word.value)
        if not (word := tokens.find("weak_order", at)):
            return None
        is_mine = tokens[at - 1] in ("my", "our")
        if tokens.follows("subject", at) or ((self._is_in_head or is_mine) and self._names_record(word.end)):
            return Phrase(at, word.end, "order", word.value)
        return self._time_order(at)

    def _time_order(self, at: int) -> Phrase | None:
        """Reads "the last time we" and "the first time I"."""
        tokens = self._tokens
        word = tokens.find("weak_order", at)
        if word and tokens[word.end] == "time" and tokens[word.end + 1] in ("i", "we"):
            return Phrase(at, word.end + 1, "order", word.value)
        return None

    def _names_record(self, start: int) -> bool:
        """Whether a noun phrase names something that comes in a series, such as "electricity bill"."""
        tokens = self._tokens
        for at in range(start, start + 3):
            if tokens.find("record", at) or any(tokens.find(role, at) for role in _KIND_ROLES):
                return True
            if tokens[at].endswith("s") and tokens.is_known("record", tokens[at][:-1]):
                return True
            if self._is_end(at) or tokens.find("function", at):
                break
        return False

    def _kind(self, at: int) -> Phrase | None:
        tokens = self._tokens
        words = [(word.end, role, word.value) for role in _KIND_ROLES if (word := tokens.find(role, at))]
        if not words:
            return None
        end, role, name = max(words)
        if role == "final_kind":
            is_wanted = self._is_end(end) or bool(tokens.find("but_not", end))
        elif self._is_about_the_medium(at, end, name):
            is_wanted = False
        elif self._is_in_head and self._modifiers <= _MOST_MODIFIERS:
            is_wanted = self._ends_head(at, end, role)
        else:
            is_wanted = role != "weak_kind" and self._is_source(at, end, name)
        self._wants_picture |= is_wanted and name in ("photo", "picture", "video")
        return Phrase(at, end, "kind", _KINDS[name]) if is_wanted else None

    def _is_about_the_medium(self, at: int, end: int, name: str) -> bool:
        """Whether this is like "pdf to jpg", "email is not working" or "photo-realistic"."""
        tokens = self._tokens
        is_in_word = (tokens[at - 1] in ("-", ".", "/") and tokens.is_joined(at)) or (
            tokens[end] in ("-", "'") and tokens.is_joined(end)
        )
        is_english = any("en" in word.languages for word in tokens.roles(at).values())
        is_subject = is_english and tokens[end] in _AFTER_SUBJECT and not tokens.find("the_one", end + 1)
        is_conversion = tokens[self._start] in _CONVERSIONS or (tokens[end] == "to" and name not in _MESSAGES)
        is_address = tokens[at] == "email" and (
            tokens[end] in ("for", "of") or (tokens[at - 1] in ("s", "my") and self._is_end(end))
        )
        return is_in_word or is_subject or is_conversion or is_address

    def _ends_head(self, at: int, end: int, role: str) -> bool:
        """Whether the kind is the noun of the query's first noun phrase, unlike that in "photo frame"."""
        tokens = self._tokens
        has_subject = bool(tokens.find("about", end) or self._dates.read(end))
        if role == "weak_kind":
            return has_subject and not self._modifiers and tokens[end] not in ("in", "for", "and", "or")
        is_before_name = tokens.is_capital(end) and not tokens.is_capital(at)
        is_screenshot = tokens[at] == "screenshot" and tokens[end] not in ("tool", "shortcut", "key", "app")
        return self._is_end(end) or has_subject or role == "kinds" or is_before_name or is_screenshot

    def _is_source(self, at: int, end: int, name: str) -> bool:
        """Whether the kind says where the answer is: "in her email", "the photo of the roof", "as a pdf"."""
        tokens = self._tokens
        if tokens[self._start] == "how" and tokens[self._start + 1] not in ("much", "many"):
            return False
        if tokens[at - 2] == "as" and tokens[at - 1] == "a":
            return self._is_end(end) and not self._has_verb
        if tokens[at - 1] not in ("the", "that", "my", "our", "his", "her"):
            return False
        is_after_in = tokens[at - 2] == "in" and self._is_end(end) and name not in ("photo", "picture")
        return is_after_in or tokens[end] in ("from", "about", "say", "says")

    def _exclusion(self, at: int) -> Phrase | None:
        tokens = self._tokens
        word = tokens.find("but_not", at)
        if not word and (word := tokens.find("without", at)):
            is_the_one = tokens[word.end] in ("the", "that") and tokens.find("the_one", word.end)
            is_clear = is_the_one or (self._wants_picture and tokens[at] != "not")
            word = word if is_clear else None
        if not word or not (self._modifiers or self._phrases):
            return None
        start = tokens.skip("the_one", word.end)
        # The answer to "what are his hobbies other than cars?" may well mention cars.
        is_question = tokens[self._end - 1] == "?" and not self._start and not self._wants_picture
        if start == word.end and (self._has_verb or is_question):
            return None  # "the light is on but not the fan"
        start = tokens.skip("article", tokens.skip("with", start))
        end = start
        while not self._is_end(end) and end - start <= _MOST_EXCLUDED:
            if end > start and (tokens.find("but_not", end) or self._dates.read(end)):
                break
            end += 1
        is_verb = tokens[word.end].endswith(("ing", "ed")) and start == word.end and end == start + 1
        if not 0 < end - start <= _MOST_EXCLUDED or is_verb or tokens[word.end] in _NEVER_EXCLUDED:
            return None
        while end > start + 1 and tokens[end - 1] in ("in", "it", "them", "on"):
            end -= 1
        excluded = tokens.text[tokens.spans[start][0] : tokens.spans[end - 1][1]]
        return Phrase(at, end, "exclude", excluded.strip('"“”„'))

    def _exclusion_before(self, at: int) -> Phrase | None:
        """Reads 鳥以外 and 새 말고, in which the excluded word comes first."""
        tokens = self._tokens
        starts_word = not tokens.is_joined(at) or not tokens.is_word(at - 1) or tokens.follows("particle", at)
        if not IS_CJK(tokens[at]) or not starts_word:
            return None
        for end in range(at + 1, at + _MOST_EXCLUDED):
            if word := tokens.find("not_after", end):
                return Phrase(
                    at, word.end, "exclude", tokens.text[tokens.spans[at][0] : tokens.spans[end - 1][1]]
                )
            if not tokens.is_joined(end) or not tokens.is_word(end) or tokens.find("particle", end):
                break
        return None
