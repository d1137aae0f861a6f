"""Filters, against a model that shares no code with them."""

import operator
import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from index.errors import InvalidInput
from index.filters import conditions, facets, metadata
from tests.index.support import at, ids, item, put, stored

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
INSTANTS = {
    "2024-03-01": NOON.replace(hour=0),
    "2024-03-01T12:00:00Z": NOON,
    "2024-03-01 12:00": NOON,
    "2024-03-02T01:00:00+13:00": NOON,
    "2024-03-01T12:00:00.5": NOON.replace(microsecond=500_000),
    "0001-01-01": datetime(1, 1, 1, tzinfo=UTC),
    "2024-03-02T01:00": NOON.replace(day=2, hour=1),
    "2024-03-01t12:00:00,500000000-08": NOON.replace(hour=20, microsecond=500_000),
    "2024-03-01T00:00z": NOON.replace(hour=0),
}
# The hours by which the clocks of those with a zone are ahead of UTC.
OFFSETS = {
    "2024-03-01T12:00:00Z": 0,
    "2024-03-02T01:00:00+13:00": 13,
    "2024-03-01t12:00:00,500000000-08": -8,
    "2024-03-01T00:00z": 0,
}
NUMBERS = [0, -0.0, 1, 2, 2.0, 2.5, -3, 2**53 + 1, float(2**53), 2**63 - 1, 2**63, float(2**63)]
NUMBERS += [2**64, 2**64 + 1, -(2**63), -(2**63) - 1, 10**30, 1e30, -1e300]
STRINGS = [
    "",
    "a",
    "A",
    "a\0",
    "a\0b",
    "\0",
    "'",
    '"; --',
    "%",
    "2",
    "é",
    "😀",
    "\uffff",
    "03-01",
    "2024-13-45",
]
SCALARS = [True, False, *NUMBERS, *STRINGS, *INSTANTS]
KEYS = ["a", "b", "a\0", 'it\'s "x"']
RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def comparable(value, operand):
    if isinstance(value, str) and value in INSTANTS:
        return "instant", INSTANTS[value] + timedelta(
            hours=0 if operand in OFFSETS else OFFSETS.get(value, 0)
        )
    return "number" if type(value) in (int, float) else type(value).__name__, value


def members(value):
    return [m for inner in value for m in members(inner)] if isinstance(value, list) else [value]


def lookup(document, path):
    found = [document]
    for name in path.split("."):
        found = [m[name] for m in members(found) if isinstance(m, dict) and m.get(name) is not None]
    return found


def equals(found, wanted):
    if wanted is None:
        return not found
    return comparable(wanted, wanted) in (comparable(each, wanted) for each in members(found))


def holds(found, name, operand):
    match name:
        case "$eq" | "$ne":
            return equals(found, operand) == (name == "$eq")
        case "$in" | "$nin":
            return any(equals(found, each) for each in operand) == (name == "$in")
        case "$starts_with" | "$ends_with":
            has = str.startswith if name == "$starts_with" else str.endswith
            return any(isinstance(each, str) and has(each, operand) for each in members(found))
        case "$exists":
            return bool(found) == operand
        case "$not":
            return not field_holds(found, operand)
        case "$contains":
            texts = [value for value in found if isinstance(value, str) and isinstance(operand, str)]
            arrays = [value for value in found if isinstance(value, list)]
            return any(operand in text for text in texts) or equals(arrays, operand)
    kind, bound = comparable(operand, operand)
    values = (comparable(each, operand) for each in members(found))
    return any(of == kind and RANGES[name](value, bound) for of, value in values)


def field_holds(found, test):
    tests = test if isinstance(test, dict) else {"$eq": test}
    return all(holds(found, name, operand) for name, operand in tests.items())


def model(document, where):
    def one(name, operand):
        if name == "$not":
            return not model(document, operand)
        if name in ("$and", "$or"):
            return (all if name == "$and" else any)(model(document, each) for each in operand)
        return field_holds(lookup(document, name), operand)

    return all(one(name, operand) for name, operand in where.items())


def matched(store, where, name):
    return sorted(map(int, ids(store, at(1), names=[name], where=where, limit=1000)))


def looked_up(store, where, name):
    """As the candidates of a broad filter are tested."""
    with store.view(name) as view:
        items = view.parts.items
        mask = conditions.matches(view.db, view.collection.key, conditions.parse(where), items, are_few=True)
        return sorted(int(view.whole_item(key).id) for key in items[mask].tolist())


def expected(documents, where):
    return [n for n, document in enumerate(documents) if model(document, where)]


def fill(store, documents, name):
    put(store, [item(n, metadata=document) for n, document in enumerate(documents)], name)


keys = st.sampled_from(KEYS)
scalars = st.sampled_from(SCALARS)
nullable = scalars | st.none()
values = st.recursive(
    nullable, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=5
)
plain_tests = st.one_of(
    st.dictionaries(st.sampled_from(["$eq", "$ne"]), nullable, min_size=1),
    st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(nullable, max_size=4), min_size=1),
    st.dictionaries(st.sampled_from(list(RANGES)), st.sampled_from(SCALARS[2:]), min_size=1, max_size=2),
    st.dictionaries(
        st.sampled_from(["$starts_with", "$ends_with"]), st.sampled_from(STRINGS[1:]), min_size=1
    ),
    st.fixed_dictionaries({"$exists": st.booleans()}),
    st.fixed_dictionaries({"$contains": scalars}),
    nullable,
)
field_tests = plain_tests | st.fixed_dictionaries({"$not": plain_tests})
paths = st.lists(keys, min_size=1, max_size=2).map(".".join)
wheres = st.recursive(
    st.dictionaries(paths, field_tests, min_size=1, max_size=2),
    lambda inner: (
        st.fixed_dictionaries({"$not": inner})
        | st.dictionaries(
            st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=3), min_size=1
        )
    ),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    st.lists(st.dictionaries(keys, values), min_size=6, max_size=6), st.lists(wheres, min_size=1, max_size=3)
)
def test_random_filters_agree_with_the_model(module_store, documents, some):
    fill(module_store, documents, "random")
    for where in some:
        assert matched(module_store, where, "random") == expected(documents, where)
        assert looked_up(module_store, where, "random") == expected(documents, where)


@pytest.mark.parametrize("name", ["$eq", "$ne", "$contains", *RANGES])
def test_every_pair_of_values_agrees_with_the_model(store, name):
    documents = [{"a": value} for scalar in [*SCALARS, None] for value in (scalar, [scalar])] + [{}]
    fill(store, documents, "pairs")
    for operand in SCALARS[2:] if name in RANGES else SCALARS:
        where = {"a": {name: operand}}
        assert matched(store, where, "pairs") == expected(documents, where), where
        assert looked_up(store, where, "pairs") == expected(documents, where), where


def test_an_evening_stays_on_its_own_day_unless_the_filter_has_a_zone(store):
    evenings = ["2024-07-04T21:30:00-07:00", "2024-07-04T21:30:00", "2024-07-05T00:30:00+09:00"]
    fill(store, [{"at": each} for each in evenings], "evenings")
    assert matched(store, {"at": {"$gte": "2024-07-04", "$lt": "2024-07-05"}}, "evenings") == [0, 1]
    assert matched(store, {"at": {"$gte": "2024-07-05T00:00Z"}}, "evenings") == [0]


FILE_DATES = [
    "1973-12-31T23:00:00-05:00",
    "1974",
    "1974-02-03",
    "1974-08",
    "1974-08-31T22:00",
    "1975",
    "1974-13",
]


@pytest.mark.parametrize(
    ("test", "wanted"),
    [
        ({"$gte": "1974-01-01", "$lt": "1975-01-01"}, [1, 2, 3, 4]),
        ({"$gte": "1974-08-01", "$lt": "1974-09-01"}, [3, 4]),
        ({"$gte": "1974", "$lte": "1974"}, [1, 2, 3, 4]),
        ({"$gt": "1974-08"}, [5]),
        ({"$lt": "1974-08"}, [0, 1, 2]),
        ({"$lte": "1974-01-01T01:00+02:00"}, []),
        ("1974", [1]),
    ],
)
def test_a_files_year_or_month_is_a_date(store, test, wanted):
    fill(store, [{"_file": {"date": each}} for each in FILE_DATES], "partial")
    where = {"_file.date": test}
    assert matched(store, where, "partial") == looked_up(store, where, "partial") == wanted


def test_a_year_in_any_other_field_is_a_string(store):
    fill(store, [{"code": "1974"}, {"code": "1974-08-01"}], "codes")
    assert matched(store, {"code": {"$gte": "1974-01-01"}}, "codes") == [1]
    assert matched(store, {"code": {"$gte": "1974"}}, "codes") == [0]


def test_years_and_months_sort_among_days_and_are_counted_by_the_effective_date(store):
    dates = ["1974-08-31T22:00", "1975", "1974", "1974-08", "1974-02-03"]
    fill(store, [{"_file": {"date": each, "taken_at": "2019-05-01"}} for each in dates], "sorted")
    with store.view("sorted") as view:
        keys = facets.sort_keys(view.db, view.collection.key, "_file.date", view.parts.items, largest=False)
        assert [dates[int(view.whole_item(key).id)] for key in sorted(keys, key=keys.get)] == sorted(dates)
        years = facets.count(view, facets.YEAR, view.parts.items)
    assert facets.commonest([years]) == [("1974", 4), ("1975", 1)]


@pytest.mark.parametrize("test", [{"$gte": "2024-03-01"}, {"$lt": "2024-03-01T12:00"}, "2024-03-01"])
def test_a_local_date_scans_only_a_range_of_the_index(store, test):
    fill(store, [{"a": "2024-03-01"}], "plan")
    with store.view("plan") as view:
        statements = []
        view.db.set_trace_callback(statements.append)
        conditions.matches(view.db, view.collection.key, conditions.parse({"a": test}), view.parts.items)
        view.db.set_trace_callback(None)
        plans = [plan for each in statements for *_, plan in view.db.execute(f"EXPLAIN QUERY PLAN {each}")]
    assert plans
    for plan in plans:
        assert re.search(r"PRIMARY KEY \(collection=\? AND path=\? AND kind=\? AND value[<>]", plan)


def test_null_means_missing(store):
    fill(store, [{}, {"a": None}, {"a": 0}, {"a": []}], "nulls")
    assert matched(store, {"a": None}, "nulls") == [0, 1]
    assert matched(store, {"a": {"$ne": None}}, "nulls") == [2, 3]
    assert matched(store, {"a": {"$in": [None, 0]}}, "nulls") == [0, 1, 2]


def test_awkward_metadata_comes_back_as_given(store):
    document = dict.fromkeys(KEYS, SCALARS)
    fill(store, [document], "awkward")
    assert repr(stored(store, "awkward")["0"].metadata) == repr(document)


def test_nesting_of_32(store):
    document, where = 1, {".".join("a" * 32): 1}
    for _ in range(32):
        document = {"a": document}
    for _ in range(31):
        where = {"$not": where}
    fill(store, [document, {}], "deep")
    assert matched(store, where, "deep") == [1]
    for value in (document, where):
        metadata.check_nesting(value, 32)
        with pytest.raises(InvalidInput, match="32 deep"):
            metadata.check_nesting([value], 32)


def test_a_thousand_conditions(store):
    fill(store, [{"a": 0}, {"a": 1}], "many")
    assert matched(store, {"$or": [{"a": {"$gt": n}} for n in range(1000)]}, "many") == [1]


def test_a_list_longer_than_sqlites_parameter_limit(store):
    fill(store, [{"a": 39_999}, {"a": 40_000}], "long")
    assert matched(store, {"a": {"$in": list(range(40_000))}}, "long") == [0]


def test_lists_are_limited_by_their_values_in_all(store):
    fill(store, [{"a": 0}, {"a": -1}], "longest")
    half = list(range(conditions.MAX_LISTED_VALUES // 2))
    assert matched(store, {"a": {"$in": half}, "b": {"$nin": half}}, "longest") == [0]
    for where in ({"a": {"$in": [*half, *half, 1]}}, {"$or": [{"a": {"$not": {"$nin": half}}}] * 3}):
        with pytest.raises(InvalidInput, match="limit of 500,000") as raised:
            conditions.parse(where)
        assert "$in" not in raised.value.message


@pytest.mark.parametrize(
    ("where", "message", "param"),
    [
        ({}, "Expected an object", None),
        ({"a": {"$gtee": 1}}, r"mean \$gte", "a.$gtee"),
        ({"a": {"b": 1}}, "write 'a.b'", "a.b"),
        ({"$gt": 1}, "under a field", "$gt"),
        ({"$or": []}, "one or more", "$or"),
        ({"a": [1]}, r"use \$in", "a"),
        ({"a": {"$in": 1}}, "takes a list", "a.$in"),
        ({"a": {"$gt": True}}, "not a boolean", "a.$gt"),
        ({"a": {"$exists": 1}}, "true or false", "a.$exists"),
        ({"a": 10**400}, "finite", "a"),
        ({"a": float("nan")}, "finite", "a"),
        ({"$or": [{"a": n} for n in range(1001)]}, "1000 conditions", None),
    ],
)
def test_a_bad_filter_is_explained_and_located(where, message, param):
    with pytest.raises(InvalidInput, match=message) as raised:
        conditions.parse(where)
    assert raised.value.param == param
