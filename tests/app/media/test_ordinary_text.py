"""Text files and tables, as people and their programs really save them."""

import json

import pytest

from tests.app.media.stored import first_hit, refusal, stored, text_of

IN_CODE_PAGES = {
    "cp1250": "Včera večer přišel soused a půjčil si žebřík. Říkal, že střešní okno už zase netěsní a že ho opraví.",
    "cp1251": "Вчера вечером пришёл сосед и взял лестницу. Он сказал, что окно на крыше опять протекает.",
    "cp1252": "name,paid\nThe window cleaner was paid £15 on Monday, and the café sent its bill for the week.",
    "cp1253": "Χθες το βράδυ ήρθε ο γείτονας και πήρε τη σκάλα. Είπε ότι το παράθυρο της στέγης στάζει πάλι.",
    "cp1254": "Dün akşam komşu geldi ve merdiveni ödünç aldı. Çatıdaki pencerenin yine su sızdırdığını söyledi.",
    "cp1256": "جاء الجار مساء أمس واستعار السلم. قال إن نافذة السطح تسرب الماء من جديد وإنه سيصلحها غدا.",
    "cp1257": "Vakar vakare atėjo kaimynas ir pasiskolino kopėčias. Sakė, kad stogo langas vėl praleidžia vandenį.",
    "cp932": "昨日の夕方、隣の人がはしごを借りに来ました。屋根の窓からまた雨が漏るそうです。",
}


@pytest.mark.parametrize("encoding", IN_CODE_PAGES)
def test_code_pages_are_told_apart(server, encoding):
    text = IN_CODE_PAGES[encoding]
    assert text_of(server, "a.txt", text.encode(encoding)) == text
    assert text_of(
        server, "a.srt", f"1\r\n00:00:01,000 --> 00:00:04,000\r\n{text}\r\n".encode(encoding)
    ) == text.replace("\n", " ")


NOTEBOOK = {
    "cells": [
        {"source": ["# Rain", "fall"]},
        {"source": "plot(mm)", "outputs": [{"data": {"image/png": "QUJD" * 99, "text/plain": ["<Figure>"]}}]},
    ]
}
READ_AS = {
    "crash.log": (
        b"started\n" + bytes(300) + b"restarted\0 \x1b[31mfailed\x1b[0m\n",
        "started\n restarted  failed\n",
    ),
    "a.xhtml": (
        '<?xml version="1.0" encoding="iso-8859-2"?><html><body>Łódź</body></html>'.encode("iso-8859-2"),
        "Łódź",
    ),
    "tokyo.html": ('<html><meta charset="shift_jis"><p>東京①'.encode("cp932"), "東京①"),
    "form.html": (
        b"<button>Save</button><button>Print</button><label>Name<input value=Ada></label>",
        "Save Print Name Ada",
    ),
    "ruby.html": ("<ruby>漢<rp>(</rp><rt>かん</rt><rp>)</rp>字<rt>じ</rt></ruby>です".encode(), "漢字です"),
    "a.md": (
        b"![tap](data:image/png;base64," + b"QUJD" * 900 + b") Fits.",
        "![tap](data:image/png;base64,…) Fits.",
    ),
    "a.json": (
        b'{"pet": {"name": "Caf\\u00e9", "kg": NaN, "toys": ["ball", 2]}}',
        "pet.name: Café\npet.kg: null\npet.toys: ball, 2",
    ),
    "settings.json": (b'{"a": 1, // why\n}', '{"a": 1, // why\n}'),
    "a.ipynb": (json.dumps(NOTEBOOK).encode(), "# Rainfall\nplot(mm)\n\n<Figure>"),
    "rolling.vtt": (
        b"WEBVTT\n\n00:00:01.000 --> 00:00:02.000\nnow<00:00:01.300><c> stir</c><00:00:01.600><c> well</c>\n\n"
        b"00:00:02.000 --> 00:00:02.010\nnow stir well\n \n\n"
        b"00:00:02.010 --> 00:00:04.000\nnow stir well\nand<00:00:02.500><c> then</c><00:00:03.000><c> serve</c>\n",
        "now stir well\nand then serve",
    ),
    "a.vtt": (
        b"WEBVTT\n\nNOTE not this\n\nintro\n00:01.000 --> 00:02.000 align:start\n<v Host>Tea &amp; <i>cake</i>\n\n"
        b"next\n00:03.000 --> 00:04.000\n42\n",
        "Host: Tea & cake\n42",
    ),
}


@pytest.mark.parametrize("name", READ_AS)
def test_a_file_gives_its_words_and_no_markup(server, name):
    assert text_of(server, name, READ_AS[name][0]) == READ_AS[name][1]


def test_a_subtitle_hit_gives_its_second(server):
    server.upload(
        "c",
        "a.srt",
        b"1\n00:00:01,000 --> 00:00:03,000\nHello\n\n2\n01:02:03,500 --> 01:02:05,000\nAnchors\n",
    )
    assert first_hit(server, "anchor")["span"] == {"start_s": 3723.5, "end_s": 3725}
    assert "no subtitles" in refusal(server, "a.srt", b"Only words")


@pytest.mark.parametrize(
    "front",
    [
        "---\ntitle: Pruning\ntags: [apple, winter]\ndone: true\n---",
        "+++\ntitle = 'Pruning'\ntags = ['apple', 'winter']\ndone = true\n+++",
    ],
)
def test_front_matter_can_be_filtered(server, front):
    (item,) = stored(server, "a.md", f"{front}\nCut to a bud.".replace("\n", "\r\n").encode("utf-16"))
    assert item["title"] == "Pruning"
    assert first_hit(server, "bud", filter={"_file.tags": "winter", "_file.front_matter.done": True})


@pytest.mark.parametrize(
    "front", ["a: &a [x, x]\nb: [*a, *a]", "a: [", "a: " + "[" * 3000, "a: 1" + "0" * 400]
)
def test_strange_front_matter_is_only_text(server, front):
    (item,) = stored(server, "a.md", f"---\n{front}\n---\nWords".encode())
    assert set(item["metadata"]["_file"]) == {"name", "type", "kind"}


def test_a_name_from_macos_matches_as_it_is_typed(server):
    server.upload("c", "Cafe\u0301.txt", b"Menu")
    assert first_hit(server, "menu", filter={"_file.name": "Caf\u00e9.txt"})


TABLES = {
    "index.csv": (
        ",text,kg\n0,Oats,2\n1,Rye,3\n",
        [("Oats", {"column_1": 0, "kg": 2}), ("Rye", {"column_1": 1, "kg": 3})],
    ),
    "prose.csv": (
        "step\nSoak; drain\nBoil; stir\nCool; serve\n",
        [(f"step: {s}", {"step": s}) for s in ("Soak; drain", "Boil; stir", "Cool; serve")],
    ),
    "twice.csv": ("text,kg,kg\nOats,2,3\n", [("Oats", {"kg": 2, "kg_2": 3})]),
    "dump.csv": ('text,n\n"A 3\\" nail, bent",1\n', [('A 3" nail, bent', {"n": 1})]),
    "path.csv": ('text,n\n"C:\\",1\n', [("C:\\", {"n": 1})]),
    "times.csv": (
        "text,at\na,31/01/2024 9:05\nb,01/02/2024 12:30:10 AM\n",
        [("a", {"at": "2024-01-31T09:05:00"}), ("b", {"at": "2024-02-01T00:30:10"})],
    ),
    "money.csv": (
        'text,cost\na,$12.50\nb,"-$1,200"\nc,($3)\n',
        [("a", {"cost": 12.5}), ("b", {"cost": -1200}), ("c", {"cost": -3})],
    ),
    "euros.csv": ("text;cost\na;12,50 €\n", [("a", {"cost": 12.5})]),
    "mixed.csv": ("text,cost\na,$1\nb,£1\n", [("a", {"cost": "$1"}), ("b", {"cost": "£1"})]),
    "units.csv": ("text,area\n,m2\na,12\n", [("area: m2", {"area": "m2"}), ("a", {"area": 12})]),
    "totals.csv": (
        "n,text,kg\n1,a,2\nTotal,all,2\n",
        [("a", {"n": 1, "kg": 2}), ("all", {"n": "Total", "kg": 2})],
    ),
    "nan.jsonl": ('{"text": "NaN", "x": NaN, "y": -Infinity}\n', [("NaN", {"x": None, "y": None})]),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_keeps_its_rows_and_their_types(server, name):
    rows = stored(server, name, TABLES[name][0].encode())
    assert [
        (row["text"], {k: v for k, v in row["metadata"].items() if k != "_file"}) for row in rows
    ] == TABLES[name][1]
