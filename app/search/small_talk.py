"""Finds the greetings, thanks and request frames around a question, which would blur its meaning for the model."""

from app.search.query_tokens import IS_CJK, Tokens

TokenRange = tuple[int, int]

_CLAUSE_ENDS = frozenset(".,!?:;-–—…。、")
_SENTENCE_ENDS = frozenset(".!?。")
_LONGEST_ASIDE = 20  # Tokens.


def question_range(tokens: Tokens) -> TokenRange:
    """Returns the tokens that are left between the small talk at both ends. That is all of them, if none would be."""
    clauses = _clauses(tokens)
    first, last = 0, len(clauses)
    questions = [end for _, end in clauses if tokens[end - 1] == "?"] or [0]
    while first < last and _is_small_talk(tokens, *clauses[first], clauses[first][1] < questions[-1]):
        first += 1
    if (
        last - first > 2
        and _is_signature(tokens, *clauses[-1])
        and _is_small_talk(tokens, *clauses[-2], False)
    ):
        last -= 2
    while first < last and _is_small_talk(
        tokens, *clauses[last - 1], 0 < questions[0] < clauses[last - 1][1]
    ):
        last -= 1
    if first == last:
        return 0, len(tokens)
    outer = clauses[first][0], clauses[last - 1][1]
    start = _after_frames(tokens, outer[0])
    end = _before_closing(tokens, outer[1], has_frame=start > outer[0])
    for inner in ((start, end), outer):
        if any(tokens.is_word(at) and not tokens.find("article", at) for at in range(*inner)):
            return inner
    return 0, len(tokens)


def _clauses(tokens: Tokens) -> list[TokenRange]:
    """Each clause includes the punctuation that ends it."""
    ends = [at for at in range(1, len(tokens)) if tokens.is_word(at) and _ends_clause(tokens, at)]
    return list(zip([0, *ends], [*ends, len(tokens)], strict=True))


def _ends_clause(tokens: Tokens, at: int) -> bool:
    if "\n" in tokens.text[tokens.spans[at - 1][1] : tokens.spans[at][0]]:
        return True
    mark = tokens[at - 1]
    return (mark in _CLAUSE_ENDS or mark == "..") and (not tokens.is_joined(at) or bool(IS_CJK(tokens[at])))


def _is_signature(tokens: Tokens, start: int, end: int) -> bool:
    """Whether this may be the name in "Many thanks, Tom"."""
    return end - start <= 2 and all(map(tokens.is_capital, range(start, end)))


def _is_small_talk(tokens: Tokens, start: int, end: int, is_beside_question: bool) -> bool:
    if end - start > _LONGEST_ASIDE:
        return False
    at, is_polite, others = start, False, []
    while at < end:
        if word := tokens.find("greeting", at) or tokens.find("courtesy", at):
            at, is_polite = word.end, True
            continue
        if tokens.is_word(at) and not tokens.find("small_talk", at):
            others.append(at)
        at += 1
    if not is_polite or not others:
        return is_polite
    if tokens.find("greeting", start) and len(others) == 1:  # "Hi Sam,"
        return tokens.is_capital(others[0]) and tokens[end - 1] in ",!" and tokens[others[0]] != "world"
    # "Hope the move went well." is small talk if the question is in another sentence.
    opening = start + (tokens[start] == "i")
    is_aside = tokens[opening] in ("hope", "thanks", "thank", "apologies") or (
        tokens[opening] == "sorry" and tokens[opening + 1] in ("to", "for", "if")
    )
    return is_aside and is_beside_question and tokens[end - 1] != "?"


def _after_frames(tokens: Tokens, start: int) -> int:
    at = start
    if (greeting := tokens.find("greeting", at)) and any(
        tokens.find(role, greeting.end + (tokens[greeting.end] == "there"))
        for role in ("frame", "verb", "where_is")
    ):
        at = greeting.end + (tokens[greeting.end] == "there")
    if tokens[at] in ("but", "so") and at > 0:
        at += 1
    # "Can you freeze rice?" is the question itself, so these openings count only before a word of asking.
    while word := tokens.find("frame", at) or (tokens.find("frame_verb", at) if at > start else None):
        is_open = tokens[word.end - 1] in ("you", "u", "could", "can") and "en" in word.languages
        if is_open and not (tokens.find("frame", word.end) or tokens.find("frame_verb", word.end)):
            break
        at = word.end + (tokens[word.end] in (",", ":"))
    if at == start and tokens[at] in ("find", "show") and tokens.find("article", at + 1):
        return at + 1
    return at


def _before_closing(tokens: Tokens, end: int, *, has_frame: bool) -> int:
    last = end
    while last > 0 and not tokens.is_word(last - 1):
        last -= 1
    start = tokens.start_of("closing", last)
    if start is None or (tokens[start] == "for" and not has_frame):
        return end
    # "a letter of thanks", "how to say thank you"
    is_object = tokens.follows("function", start) or tokens.follows("article", start)
    return (
        end
        if is_object or tokens[start - 1] in ("say", "says", "said", "saying", "give", "giving")
        else start
    )
