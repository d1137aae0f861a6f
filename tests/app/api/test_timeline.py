"""Files by date, and the values that they can be narrowed by."""

import random

from tests.app.api.test_duplicates import jpeg
from tests.app.api.test_filtered_keys import file


def dated(server, collection, dates):
    server.add(collection, *(file(name, name.encode(), {}) for name in dates))
    for name, date in dates.items():
        if date:
            server.ok("PATCH", f"/collections/{collection}/items/{name}", {"date": date})


def timeline(server, **fields):
    reply = server.ok("POST", "/timeline", fields)
    return [each["item"]["id"] for each in reply["files"]], [
        tuple(each.values()) for each in reply["periods"]
    ]


def facets(server, field, **fields):
    reply = server.ok("POST", "/facets", {"fields": [field], **fields})
    return {each["value"]: each["count"] for each in reply["facets"][field]}


def test_files_of_all_collections_come_newest_first_in_their_months(server):
    assert timeline(server) == ([], [])
    dated(
        server,
        "a",
        {"noon.txt": "2024-07-04T12:00", "year.txt": "1974", "none.txt": None, "jan.txt": "1974-01-01"},
    )
    dated(
        server, "b", {"night.txt": "2024-07-04T23:30-07:00", "june.txt": "2024-06", "old.txt": "0987-02-03"}
    )
    assert timeline(server) == (
        ["night.txt", "noon.txt", "june.txt", "jan.txt", "year.txt", "old.txt", "none.txt"],
        [("2024-07", 2), ("2024-06", 1), ("1974-01", 1), ("1974", 1), ("0987-02", 1), (None, 1)],
    )
    assert timeline(server, collections=["b"], offset=1, limit=1)[0] == ["june.txt"]
    assert timeline(server, filter={"_file.name": "absent"}) == ([], [])
    server.refused(404, "POST", "/timeline", {"collections": ["absent"]})


def test_pages_neither_repeat_nor_skip_and_the_version_follows_the_order(server):
    chance = random.Random(0)
    dates = {f"{n}.txt": f"202{chance.randrange(3)}-0{chance.randint(1, 2)}-01" for n in range(40)}
    dated(server, "c", dates)
    paged = [name for offset in range(0, 40, 7) for name in timeline(server, offset=offset, limit=7)[0]]
    assert paged == sorted(dates, key=dates.get)[::-1]
    versions = []
    for change in ({"title": "Tea"}, {"metadata": {"n": 1}}, {"date": "2030"}):
        server.ok("PATCH", f"/collections/c/items/{paged[-1]}", change)
        versions.append(server.ok("POST", "/timeline")["version"])
    assert versions[0] == versions[1] != versions[2]
    assert timeline(server, filter={"n": 1}) == ([paged[-1]], [("2030", 1)])
    server.ok("PATCH", f"/collections/c/items/{paged[-1]}", {"metadata": {"n": 2}})
    assert timeline(server, filter={"n": 1}) == ([], [])


def test_a_table_is_one_file_and_a_companion_is_none(server):
    sidecar = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"/></x:xmpmeta>'
    server.add(
        "c",
        file("a.jpg", jpeg(taken="10:00:00"), {}),
        file("a.xmp", sidecar, {}),
        file("t.csv", b"text\nred\nblue\n", {}),
    )
    files = server.ok("POST", "/timeline")["files"]
    assert [(each["selection"], each["rows"]) for each in files] == [
        ({"ids": ["a.jpg"]}, None),
        ({"files": ["t.csv"]}, 2),
    ]
    assert facets(server, "_file.kind") == {"photo": 1, "table": 1}
    server.ok("POST", "/collections/c/update", {"ids": ["t.csv#2"], "add_tags": ["sky"]})
    assert facets(server, "$tag") == {"sky": 1}


def test_places_folders_and_tags_are_counted_whole_and_found_by_their_words(server):
    def item(folder, people, tags, own_tags, **place):
        about = {"folder": folder, "people": people, "tags": own_tags, "place": place}
        return {"text": "tea", "metadata": {"tags": tags, "_file": about}}

    server.add(
        "c",
        item(
            "/nas/2023/Holiday",
            ["Anna Müller"],
            ["sun"],
            ["sun"],
            city="Paris",
            region="Texas",
            country="United States",
        ),
        item("/nas/2024/Holiday", ["Joanna", "李小明"], ["tax"], ["sun"], city="Paris", country="France"),
    )
    assert facets(server, "$place", text="par") == {
        "United States > Texas > Paris": 1,
        "France >  > Paris": 1,
    }
    assert facets(server, "$tag") == {"sun": 2, "tax": 1}
    assert facets(server, "$folder", text="2023") == {"/nas/2023": 1, "/nas/2023/Holiday": 1}
    assert facets(server, "$folder")["/nas"] == 2
    for typed, wanted in {"ANN": "Anna Müller", "mull ann": "Anna Müller", "小明": "李小明"}.items():
        assert facets(server, "_file.people", text=typed) == {wanted: 1}
    assert facets(server, "$tag", text="(") == {}
    assert facets(server, "$tag", filter={"_file.place.region": "Texas"}) == {"sun": 1}
    searched = server.ok(
        "POST", "/collections/c/search", {"query": "tea", "mode": "keyword", "facets": ["$tag"]}
    )
    assert searched["facets"]["$tag"][0] == {"value": "sun", "count": 2}


def test_tags_are_added_and_removed_beside_each_file_s_own(server):
    own = {"a.txt": ["tax", "old"], "b.txt": "old", "c.txt": None}
    server.add("c", *(file(name, name.encode(), {"tags": tags}) for name, tags in own.items()))
    change = {"ids": list(own), "add_tags": ["car", "tax", "car"], "remove_tags": ["old"]}
    assert server.ok("POST", "/collections/c/update", change) == {"updated": 3}
    server.add("c", file("c.txt", b"a new version", {"tags": None}))
    tags = [item["metadata"]["tags"] for item in server.items("c").values()]
    assert tags == [["tax", "car"], ["car", "tax"], ["car", "tax"]]
    both = change | {"metadata": {"tags": []}}
    assert server.refused(400, "POST", "/collections/c/update", both)["param"] == "metadata.tags"
