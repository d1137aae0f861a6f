"""Normalises text for the keyword index, and turns queries into FTS5 MATCH expressions."""

import re
import unicodedata

from index.errors import InvalidInput
from index.keywords.grouped_numbers import grouped, with_plain_amounts

MAX_QUERY_TERMS = 1024
MAX_PHRASE_WORDS = 4096  # Each word of a phrase, repeated or not, is one more pass over that word's passages.
MAX_PREFIXES = 16
MAX_MARKS = 1024  # Unicode's normalisation is quadratic in a run of combining marks.
_MOST_GROUPED = 32  # Amounts and codes of a query that are also looked for as one word.
_CHARACTERS_REMEMBERED = 1 << 15

# Scripts written without spaces: Thai, Lao, Burmese, Khmer, kana and Han. Hangul is included because its particles attach to
# words.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003134f"
)
UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
# Scanned text may have a space between all characters, and a line may break inside a word.
_HAN_OR_KANA = "[\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff]"
_SPREAD = re.compile(f"{_HAN_OR_KANA}(?: {_HAN_OR_KANA}){{2,}}|{_HAN_OR_KANA}\n(?={_HAN_OR_KANA})")
# The marks that folding removes. The breve of Cyrillic's short i stays, because that is a letter of its own. Arabic's hamza
# and tatweel are often not typed. The last line has the marks that only choose how an emoji or a character is drawn.
_ACCENTS = re.compile(
    "[\u0300-\u0305\u0307-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u0655\u0670\u00ad"
    "\u20e3\ufe00-\ufe0f\U000e0100-\U000e01ef]|(?<!\u0438)\u0306"
)
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
    # Arabic, Persian and Urdu keyboards have different characters for yeh, kaf and heh.
    | dict.fromkeys("\u0649\u06cc", "\u064a")
    | dict.fromkeys("\u06a9\u06aa", "\u0643")
    | dict.fromkeys("\u0629\u06be\u06c1\u06d5", "\u0647")
)
# Persian sets some prefixes and endings apart with a non-joiner, which many people do not type.
_HALF_SPACED = re.compile(r"(?<!\w)\w+(?:\u200c\w+)+")
# Symbols that folding would join to the preceding word. A superscript in a short unit, such as m², does stay joined.
_CLINGING = re.compile(r"[™℠№₨ℹⓂ¼-¾\u2150-\u215e]|(?:(?<=[^\W\d_]{3})|(?<=\d))[¹²³⁰⁴-⁹]+")
_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_CAMEL = re.compile(r"(?<![A-Za-z\d])[A-Za-z][A-Za-z\d]{4,47}(?![A-Za-z\d+/=])")
_HAS_HUMP = re.compile(r"[A-Z](?:(?<=[a-z\d][A-Z])|(?<=[A-Z]{3})[a-z])")
_SIGNED = re.compile(r"(?:\+\+|#)(?<=[A-Za-z]\+\+|.[A-Za-z]#)(?![\w+#])")
_PREFIX = re.compile(r"(?<![^\s(])([^\s\"*]{2,100})\*(?![^\s)])")
_CODE = re.compile(r"[^\W_]+(?:[-_./:#]+[^\W_]+)*")
# Phones and word processors type curly quotes: “English”, „German“ and ”Swedish”.
_IN_QUOTES = '["“”„][^"“”„]+["“”]'
QUOTED = re.compile(_IN_QUOTES)
# Matches -word and -"phrase". A minus before a digit is a negative number, and a minus before one letter is a command's
# switch.
_EXCLUDED = re.compile(rf"{_IN_QUOTES}|(?<!\S)-({_IN_QUOTES}|[{_UNSPACED}]\S*|[^\W\d_]\S+)")

# These words match most passages, so they are slow to score and do not help the ranking.
_STOP_WORDS = frozenset(
    "a an and are as at be been by can do does for from has have how i in is it its of on or s that the "  # noqa: SIM905
    "there these this to was were what when where which who why will with "
    "did me my our we you your".split()
)


class _Characters(dict[int, str]):
    """For `str.translate`: makes a space of each character that is no letter, digit or mark, and writes digits as 0 to 9.

    FTS5's tables are those of Unicode 6.1. It takes every newer character for a letter, emoji included.
    """

    def __missing__(self, code: int) -> str:
        character = chr(code)
        is_kept = code < 128 or unicodedata.category(character)[0] in "LNM" or UNSPACED_RUN.match(character)
        translated = str(unicodedata.decimal(character, character)) if is_kept else " "
        if len(self) < _CHARACTERS_REMEMBERED:
            self[code] = translated
        return translated


_CHARACTERS = _Characters(_PLAIN_LETTERS)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = _SPREAD.sub(lambda run: "".join(run[0].split()), _CLINGING.sub(r" \g<0> ", text))
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_CHARACTERS)


def _grams(run: re.Match[str]) -> str:
    """Splits a run of unspaced script into its characters and pairs, in order, so that any substring matches as a phrase."""
    text = run[0]
    return f" {' '.join(text[i : i + n] for i in range(len(text)) for n in (1, 2) if i + n <= len(text))} "


def analysed(text: str) -> str:
    return UNSPACED_RUN.sub(_grams, _folded(text))


def other_spellings(text: str) -> str:
    """Returns extra words to index: the words inside camelCase, spelt-out names such as C++, and 1840 for 1,840.

    The caller appends them to the text, so that they do not interrupt any phrase.
    """
    camels = filter(_HUMP.search, _CAMEL.findall(text)) if _HAS_HUMP.search(text) else ()
    words = [*(_HUMP.sub(" ", name) for name in camels), *_signed_names(text)]
    if "\u200c" in text:
        words += (_folded(word.replace("\u200c", "")) for word in _HALF_SPACED.findall(text))
    words += dict.fromkeys(each.joined for each in grouped(text))
    return f"\n{' '.join(words).lower()}" if words else ""


def _signed_names(text: str) -> list[str]:
    text = f" {text}" if "++" in text or "#" in text else ""
    ends = (
        (re.findall("[A-Za-z]+", text[max(0, s.start() - 20) : s.start()])[-1], s[0])
        for s in _SIGNED.finditer(text)
    )
    return [name.lower() + ("sharp" if sign == "#" else "plusplus") for name, sign in ends]


def _words(folded: str) -> list[str]:
    """Split as the table's tokenizer splits: only letters, digits and marks are left."""
    return "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in folded).split()


def phrase(text: str) -> str:
    """Turns text into a quoted FTS5 phrase of bare words. Users' text reaches MATCH only through this function."""
    return f'"{" ".join(_words(analysed(text)))}"'


def any_spelling(text: str) -> str:
    """Returns the `phrase` of the text. If the text is an amount or a code in groups, other groupings match too."""
    whole = text.strip(" (£$€¥₹")
    joined = [each.joined for each in grouped(whole, is_query=True) if each.end - each.start == len(whole)]
    plain = with_plain_amounts(text)
    # The currency of EUR12.50 need not stand beside the amount in a text.
    bare = [plain.split()[1]] if len(text.split()) == 1 < len(plain.split()) else []
    return _any_of(list(map(phrase, [text, plain, *bare, *joined])))


def _any_of(phrases: list[str]) -> str:
    distinct = dict.fromkeys(phrases)
    return f"({' OR '.join(distinct)})" if len(distinct) > 1 else phrases[0]


def alternatives(expression: str) -> list[str]:
    """Returns the phrases in one of the expressions that `terms` gives."""
    return expression.strip("()").split(" OR ")


def codes(query: str) -> list[str]:
    """Words like ERR-1042, v2.1 or read_file."""
    found: list[str] = _CODE.findall(UNSPACED_RUN.sub(" ", query))
    return [w for w in found if "_" in w or (any(map(str.isdigit, w)) and (not w.isdigit() or len(w) > 4))]


def has_content_word(text: str) -> bool:
    return not _STOP_WORDS.issuperset(_words(_folded(text)))


def quoted(query: str) -> list[str]:
    return [each[1:-1] for each in QUOTED.findall(query)]


def check_query(query: str) -> None:
    """Refuses a query that would take long to match."""
    if len(query) > MAX_MARKS and not query.isascii():
        marks = bytes(bool(unicodedata.combining(unicodedata.normalize("NFKD", c)[0])) for c in query)
        if b"\1" * (MAX_MARKS + 1) in marks:
            raise InvalidInput(
                f"A keyword query may have at most {MAX_MARKS} combining marks in a row.", "query"
            )
    if (count := len(terms(query))) > MAX_QUERY_TERMS:
        raise InvalidInput(
            f"A keyword query may have at most {MAX_QUERY_TERMS} different words, not {count}.", "query"
        )
    if len(_PREFIX.findall(query)) > MAX_PREFIXES:
        raise InvalidInput(f"A keyword query may have at most {MAX_PREFIXES} words that end in *.", "query")
    if (count := sum(len(each.split()) for each in literal_phrases(query))) > MAX_PHRASE_WORDS:
        raise InvalidInput(
            f"A keyword query's phrases may have at most {MAX_PHRASE_WORDS} words in all, not {count}. Phrases are quoted "
            "text, codes, names, and text without spaces, where a character of Chinese or the like counts twice.",
            "query",
        )


def split_exclusions(query: str) -> tuple[str, dict[str, str]]:
    """Returns the query without its -word and -"phrase" exclusions, and the MATCH expression for each one's words."""
    excluded = [each for each in _EXCLUDED.findall(query) if _words(_folded(each))]
    rest = _EXCLUDED.sub(lambda found: "" if found[1] else found[0], query) if excluded else query
    phrases = [phrase(each) + "*" * bool(_PREFIX.fullmatch(each)) for each in excluded]
    if sum(len(each.split()) for each in phrases) > MAX_QUERY_TERMS:
        raise InvalidInput(f"A query may exclude at most {MAX_QUERY_TERMS} words.", "query")
    return " ".join(rest.split()) if excluded else query, dict(zip(excluded, phrases, strict=True))


def ranking_phrases(query: str) -> list[str]:
    """Checks the query, and returns the MATCH expressions whose scores are summed to give a passage's score."""
    check_query(query)
    return terms(query)


def terms(query: str) -> list[str]:
    prefixes = [f"{phrase(start)}*" for start in _PREFIX.findall(query) if _words(_folded(start))]
    folded = _folded(query := with_plain_amounts(_PREFIX.sub(" ", written := query)))
    words = _words(UNSPACED_RUN.sub(" ", folded)) + _signed_names(query)
    for run in UNSPACED_RUN.findall(folded):
        words += [run[i : i + 2] for i in range(max(1, len(run) - 1))]
    # A text that has AB12CDE has both words of the query "AB12 CDE".
    joined: dict[str, list[str]] = {}
    for start, end, spelling in grouped(query, is_query=True)[:_MOST_GROUPED]:
        for group in (
            _words(query[start:end].lower()) if _STOP_WORDS.isdisjoint(query[start:end].split()) else ()
        ):
            joined.setdefault(group, []).append(phrase(spelling))
    found = dict.fromkeys(
        _any_of([f'"{word}"', *joined.get(word, ())])
        for word in [w for w in words if w not in _STOP_WORDS] or (words * (not prefixes))
    )
    for expression in map(any_spelling, codes(query) + quoted(written)):
        # A code of one word is among the words already.
        if " " in (first := alternatives(expression)[0]) or first.strip('"') not in joined:
            found[expression] = None
    return list(found | dict.fromkeys(prefixes))


def literal_phrases(query: str) -> dict[str, bool]:
    """Returns MATCH expressions for text that the user may want matched exactly, each with whether that is certain."""
    words = query.split()
    phrases = {any_spelling(code): len(words) == 1 for code in codes(query)}
    if len(words) <= 3:
        phrases.setdefault(any_spelling(query), False)
    # A capital after the first word, in an otherwise ordinary sentence, marks a name.
    if sum(word[0].isupper() for word in words) * 2 <= len(words):
        initials = "".join("N" if word[0].isupper() and len(word) > 1 else "-" for word in words)
        for name in re.finditer("(?<=.)N+", initials) if not initials.startswith("NN") else ():
            phrases.setdefault(phrase(" ".join(words[name.start() : name.end()])), False)
    return phrases | dict.fromkeys(map(any_spelling, quoted(query)), True)
