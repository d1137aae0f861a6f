"""Copies and near-duplicates: how `auto` folds them, and how they are listed. The fake model sees a picture as 8 x 8 pixels."""

import pytest
from PIL import ExifTags, Image

from tests.app.cli.commands import invoke
from tests.files import photo, saved, text_pdf
from tests.servers import encoded

DUPLICATES = "/collections/c/duplicates"
BILL = "Northgate Water sends this bill to Ada Okafor of Elm Road for {} and will collect the sum of {} by direct debit."
LETTER = "The shower tray that you fitted leaks into the kitchen. Please repair it in 14 days and refund 650 pounds."


def jpeg(name="cat.jpg", size=(320, 240), taken=None, quality=90):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2023:07:22 {taken}"
    return saved(photo(name, size), "JPEG", exif=exif, quality=quality)


def upload(server, files, **fields):
    for name, content in files.items():
        server.upload("c", name, content.encode() if isinstance(content, str) else content, id=name, **fields)
    server.idle("c")


def folded(hits):
    return [(hit["id"], sorted(each["id"] for each in hit.get("similar", ()))) for hit in hits]


def groups(server, **fields):
    return [
        [file["id"] for file in each["files"]] for each in server.ok("POST", DUPLICATES, fields)["groups"]
    ]


def like_cat(server, **fields):
    return server.search("c", {"image": encoded(jpeg(size=(64, 48), quality=30))}, mode="auto", **fields)


def test_the_original_stands_for_its_shrunk_copy_unless_the_query_names_that(server):
    upload(
        server,
        {"WA0001.jpg": jpeg(size=(96, 72)), "a.jpg": jpeg(taken="15:01:00"), "b.jpg": jpeg("rocket.jpg")},
    )
    upload(server, {"large.png": saved(photo(size=(320, 240)), "PNG")})
    for limit in (1, 10):
        assert folded(like_cat(server, limit=limit))[0] == ("a.jpg", ["WA0001.jpg", "large.png"])
    assert [hit["id"] for hit in like_cat(server)] == ["a.jpg", "b.jpg"]
    assert folded(server.search("c", "WA0001.jpg", limit=1)) == [("WA0001.jpg", ["a.jpg", "large.png"])]
    assert len(server.search("c", "cat", mode="vector")) == 4
    assert groups(server) == [["a.jpg", "large.png", "WA0001.jpg"]]


def test_an_edited_copy_or_a_second_copy_does_not_stand_for_the_original(server):
    original, edited = jpeg(taken="15:01:00"), jpeg(taken="15:01:00", quality=98)
    upload(server, {"IMG_E1.JPG": edited, "IMG_1 (1).JPG": original, "IMG_1.JPG": original})
    (hit,) = like_cat(server)
    assert folded([hit]) == [("IMG_1.JPG", ["IMG_E1.JPG"])]
    assert [copy["id"] for copy in hit["copies"]] == ["IMG_1 (1).JPG"]
    assert groups(server)[0][0] == "IMG_1.JPG"


def test_a_burst_folds_but_the_same_view_an_hour_later_does_not(server):
    burst = {f"{n}.jpg": jpeg(taken=f"15:01:0{n}", quality=90 - n) for n in range(4)}
    upload(server, burst | {"later.jpg": jpeg(taken="16:01:00")})
    assert sorted(folded(like_cat(server))) == [("0.jpg", ["1.jpg", "2.jpg", "3.jpg"]), ("later.jpg", [])]
    assert groups(server) == [list(burst)]


@pytest.mark.parametrize(
    ("one", "other", "folds"),
    [
        (BILL.format("March", "41.20"), BILL.format("April", "41.20"), False),
        (BILL.format("March", "41.20"), BILL.format("March", "41.20").replace("to Ada", "toAda"), True),
        (BILL.format("March", "41.20"), "", False),
        ("kWh 04512", "kWh 04788", False),
        ("STOP", "", True),
    ],
)
def test_pictures_that_look_alike_fold_only_if_they_read_alike(server, one, other, folds):
    for number, words in enumerate((one, other)):
        server.recogniser.printed = words
        upload(server, {f"{number}.jpg": jpeg(taken=f"15:01:0{5 * number}", quality=90 - number)})
    assert len({hit["id"] for hit in like_cat(server)}) == 2 - folds
    assert len({hit["id"] for hit in server.search("c", "water bill")}) == 2 - folds
    assert len(groups(server)) == folds


def test_without_ocr_only_photos_of_one_moment_fold(server):
    server.ok("PUT", "/collections/c", {"ocr": False})
    times = {"a.jpg": "15:01:00", "edited.jpg": "15:01:00", "next page.jpg": "15:01:05", "undated.jpg": None}
    upload(server, {name: jpeg(taken=taken, quality=90 - n) for n, (name, taken) in enumerate(times.items())})
    assert groups(server) == [["a.jpg", "edited.jpg"]]


def test_a_document_folds_with_itself_in_another_format(server):
    head, _, tail = LETTER.partition(" Please")
    upload(
        server,
        {
            "a.pdf": text_pdf(head, "Please" + tail),
            "a.md": f"# {head}\n\n**Please**{tail}\n",
            "a.txt": LETTER,
        },
    )
    upload(server, {"draft.txt": LETTER.replace("650", "6.50")})
    hits = dict(folded(server.search("c", "shower tray", per_item=1)))
    assert hits.pop("draft.txt") == []
    ((first, others),) = hits.items()
    assert sorted([first, *others]) == ["a.md", "a.pdf", "a.txt"] == sorted(*groups(server))


def test_documents_from_one_template_stay_apart(server):
    terms = " ".join(f"Clause {n} binds both sides." for n in range(400))
    files = {f"bill {n}.pdf": text_pdf(BILL.format("water", f"{n}.20")) for n in range(1, 13)}
    files |= {f"{name}.txt": f"{terms} Signed by {name}." for name in ("Ann", "Anna")}
    files |= {f"2024-03-0{day}.md": LETTER + "\n" * day for day in (1, 2)}
    mail = "From: a@example.com\nSubject: Due\nDate: 1 {} 2024 09:00 +0000\n\n" + LETTER
    files |= {f"{month}.eml": mail.format(month) for month in ("Mar", "Apr")}
    upload(server, files)
    assert folded(sorted(server.search("c", "bill", per_item=1, limit=50), key=lambda hit: hit["id"])) == [
        (name, []) for name in sorted(files)
    ]
    assert groups(server) == []


def test_the_same_letter_with_an_enclosure_stays_apart(server):
    drawing = b"0 0 1 rg 50 50 400 600 re f "
    upload(server, {"a.pdf": text_pdf(LETTER), "b.pdf": text_pdf(LETTER, "", drawing=drawing)})
    assert {hit["id"] for hit in server.search("c", "shower tray")} == {"a.pdf", "b.pdf"}
    assert groups(server) == []


def test_what_an_app_tells_apart_by_metadata_is_not_folded(server):
    server.add("c", *({"id": user, "text": LETTER, "metadata": {"user": user}} for user in ("ann", "bo")))
    server.add("c", *({"id": sku, "image": encoded(jpeg()), "metadata": {"sku": sku}} for sku in ("x", "y")))
    upload(server, {"t.csv": f"text,n\n{LETTER},1\n{LETTER},2\n"}, text_field="text")
    assert len(server.search("c", "shower tray")) == 6
    for owner in ("ann", "bo"):
        file = {"file": encoded(b"lentil soup"), "filename": "soup.txt"}
        server.add("c", {"id": f"{owner}.txt", "metadata": {"owner": owner}, **file})
    for owner in ("ann", "bo"):
        assert [hit["id"] for hit in server.search("c", "soup", filter={"owner": owner})] == [f"{owner}.txt"]


def test_pages_of_folded_hits_have_no_overlap_and_no_gap(server):
    names = ("cat.jpg", "rocket.jpg", "coffee.jpg", "astronaut.jpg")
    files = {f"{size} {name}": jpeg(name, (size, size)) for name in names for size in (64, 128, 200)}
    files |= {
        f"{n}.{suffix}": f"{LETTER} Number {n}." + "\n" * len(suffix)
        for n in range(4)
        for suffix in ("md", "txt")
    }
    upload(server, files)
    whole = server.search("c", "shower", limit=50)
    assert len(whole) == 8
    assert sorted(name for first, others in folded(whole) for name in (first, *others)) == sorted(files)
    assert [hit["score"] for hit in whole] == sorted((hit["score"] for hit in whole), reverse=True)
    for size in (1, 3):
        pages = [server.search("c", "shower", limit=size, offset=start) for start in range(0, 12, size)]
        assert folded(hit for page in pages for hit in page) == folded(whole)


def test_a_companion_is_named_with_its_hit_and_is_no_duplicate(server):
    sidecar = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"/></x:xmpmeta>'
    upload(
        server, {"/p/a.jpg": jpeg(), "/p/a.xmp": sidecar, "/p/b.jpg": jpeg("rocket.jpg"), "/p/b.xmp": sidecar}
    )
    assert folded(like_cat(server)) == [("/p/a.jpg", ["/p/a.xmp"]), ("/p/b.jpg", ["/p/b.xmp"])]
    assert groups(server) == []


def test_the_list_has_sizes_and_the_largest_saving_first(server):
    large, small, table = jpeg(), jpeg(size=(96, 72)), "shop,sum\nCafe,3\nBaker,4\n"
    upload(server, {"a.txt": "soup", "b.txt": "soup", "c.txt": "stew", "a.csv": table, "b.csv": table})
    upload(server, {"small.jpg": small, "large.jpg": large, "large (1).jpg": large})
    server.add("c", {"id": "note", "text": "soup"}, {"id": "same note", "text": "soup"})
    reply = server.ok("POST", DUPLICATES)
    assert [(each["identical"], each["saving"]) for each in reply["groups"]] == [
        (False, len(large) + len(small)),
        (True, 4),
        (True, 0),
    ]
    assert (reply["total"], reply["saving"]) == (3, len(large) + len(small) + 4)
    assert [file["size"] for file in reply["groups"][0]["files"]] == [len(large), len(large), len(small)]
    assert groups(server, offset=1, limit=2) == [["a.txt", "b.txt"], ["a.csv", "b.csv"]]
    assert groups(server, filter={"_file.name": {"$in": ["small.jpg", "large.jpg", "a.txt"]}}) == [
        ["large.jpg", "small.jpg"]
    ]
    server.refused(404, "POST", "/collections/absent/duplicates")
    server.refused(400, "POST", DUPLICATES, {"limit": 0})

    printed = invoke(server, "duplicates", "c", "--limit", 2).stdout
    assert "3 nearly identical files" in printed and "4 B  b.txt" in printed and "a.csv" not in printed
    assert "3 groups could save" in printed
    assert "No duplicates" in invoke(server, "duplicates", "c", "--filter", '{"absent": 1}').stdout
    assert server.ok("GET", "/collections/c")["count"] == 12
