"""Source code, and blocks of code in Markdown."""

import pytest

from app.media import definitions

PYTHON = '''import os


# Sends things.
class Client:
    """A client."""

    @retried
    def send(self, request):
        def inner():
            pass

        return self._redirect_method(request), self._redirect_method(None)

    def _redirect_method(self, request):
        # Not a heading.
        return "GET"


LIMIT = 3


def parseHeaders(text):
    return Client().send(text)
'''
# Each source's definitions, with their first lines.
SOURCES = {
    "a.js": (
        "// Adds.\nexport const add = (a, b) => a + b;\nclass A {\n  run() {}\n}\nA.prototype.stop = function () {};",
        {"add": 0, "A": 2, "A.run": 3, "stop": 5},
    ),
    "a.ts": (
        "interface I { a: 1 }\ntype T = 1;\n@Component({})\nexport class A {\n  @Input()\n  run(): void {}\n}",
        {"I": 0, "T": 1, "A": 2, "A.run": 4},
    ),
    "a.tsx": ("const App = () => <p>hi</p>;", {"App": 0}),
    "a.go": (
        "package a\n// S is.\ntype S struct{}\nfunc (s *S) Run() {}\nfunc main() {}",
        {"S": 1, "S.Run": 3, "main": 4},
    ),
    "a.rs": (
        "/// Doc.\n#[derive(Debug)]\nstruct S;\nimpl<T> Tr for W<T> {\n    fn run() {}\n}",
        {"S": 0, "W": 3, "W.run": 4},
    ),
    "A.java": (
        "class A {\n  /** Doc. */\n  @Override\n  void run() {}\n  A() {}\n}",
        {"A": 0, "A.run": 1, "A.A": 4},
    ),
    "a.c": (
        "struct s { int a; };\nstruct s x; // Of x.\nstatic char *\nname(void) { return 0; }\ntypedef int t;",
        {"s": 0, "name": 2, "t": 4},
    ),
    "a.cpp": (
        "namespace n {\ntemplate <class T>\nT &A::get() { return x; }\nclass B {\n  void run() {}\n};\n}",
        {"A.get": 1, "B": 3, "B.run": 4},
    ),
    "A.cs": ("namespace N;\nclass A {\n  [Test]\n  void Run() {}\n}", {"A": 1, "A.Run": 2}),
    "a.rb": (
        "module M\n  # Doc.\n  class A\n    def run?\n    end\n  end\nend",
        {"M": 0, "M.A": 1, "M.A.run?": 3},
    ),
    "a.php": ("<?php\nclass A {\n  function run() {}\n}\nfunction f() {}", {"A": 1, "A.run": 2, "f": 4}),
    "a.sh": ("set -e\n# Doc.\nbuild() {\n  make\n}", {"build": 1}),
    "broken.py": ("def fine():\n    pass\n\nx = = (\n", {"fine": 0}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_definitions_are_found(name):
    source, wanted = SOURCES[name]
    assert {
        ".".join(each.path): each.first_line
        for each in definitions.find(definitions.grammar_of(name), source)
    } == wanted


def outline(server, name="c"):
    hits = server.search(name, "anything", mode="vector", limit=50)
    return sorted(
        (hit["span"]["start_line"], hit["span"]["end_line"], ".".join(hit["heading"])) for hit in hits
    )


@pytest.mark.parametrize(
    "saved", [PYTHON.encode(), PYTHON.replace("\n", "\r\n").encode("utf-8-sig"), PYTHON.encode("utf-16")]
)
def test_passages_follow_definitions_through_edits_a_reindex_and_an_export(server, saved):
    wanted = [
        (1, 1, ""),
        (4, 6, "Client"),
        (8, 13, "Client.send"),
        (15, 17, "Client._redirect_method"),
        (20, 20, ""),
        (23, 24, "parseHeaders"),
    ]
    server.upload("prose", "client.txt", saved)
    server.upload("c", "client.py", saved, id="a")
    assert (outline(server), len(outline(server, "prose"))) == (wanted, 1)
    server.ok("PATCH", "/collections/c/items/a", {"title": "Mine", "metadata": {"tag": 1}})
    server.finished(server.ok("POST", "/collections/c/reindex", {"chunk_tokens": 400})["job"])
    export = server.get("/collections/c/export").content
    server.ok(
        "POST", "/collections/copy/add", content=export, headers={"Content-Type": "application/x-ndjson"}
    )
    assert outline(server) == outline(server, "copy") == wanted
    server.ok("PATCH", "/collections/c/items/a", {"text": "def one():\n    pass\n\ndef two():\n    pass\n"})
    assert outline(server) == [(1, 2, "one"), (4, 5, "two")]


def test_a_long_function_and_minified_code_lose_nothing(server):
    sources = {
        "long.py": "def long():\n" + "".join(f"    # Step {n}.\n    x{n} = step({n})\n" for n in range(600)),
        "min.js": "".join(f"function f{n}(){{return {n}}}" for n in range(900)),
        "deep.js": "x=" + "[" * 5000 + "]" * 5000,
    }
    for name, source in sources.items():
        server.upload("c", name, source.encode(), id=name)
        spans = [
            part["span"] or {"start": 0, "end": len(source)} for part in server.items("c")[name]["parts"]
        ]
        covered = {at for span in spans for at in range(span["start"], span["end"])}
        assert all(at in covered or character.isspace() for at, character in enumerate(source)), name
    hits = server.search("c", "step", mode="keyword", limit=50)
    assert (len(hits) > 2, {tuple(hit["heading"]) for hit in hits}) == (True, {("long",)})


@pytest.mark.parametrize(
    ("query", "heading"),
    [
        *(
            (query, ["Client", "_redirect_method"])
            for query in ("_redirect_method", "redirect method", "Client._redirect_method()")
        ),
        *((query, ["parseHeaders"]) for query in ("parseHeaders", "parse headers", "def parseHeaders")),
        ("Client", ["Client"]),
        ("send", ["Client", "send"]),
    ],
)
def test_an_identifier_gives_its_definition_first(server, query, heading):
    server.upload("c", "client.py", PYTHON.encode())
    server.upload("c", "uses.py", b"parseHeaders(parseHeaders(Client()._redirect_method(Client.send)))\n")
    first = server.search("c", query)[0]
    assert (first["heading"], first["weak"]) == (heading, False)


def test_an_everyday_word_is_not_taken_for_an_identifier_among_documents(server):
    server.upload("c", "tool.py", b"import os\n\ndef budget(a, b, c):\n    return os.compute(a, b, c)\n")
    server.add("c", *({"text": f"budget {n}"} for n in range(8)))
    assert server.search("c", "budget")[0]["heading"] == []


def test_a_block_of_code_stays_whole_and_its_comments_are_no_headings(server):
    blocks = [
        f"```python\n# Comment {n}\n" + f"x = call({n}). y\n\n" * (2 + n % 9) + "```" for n in range(40)
    ]
    text = "# Title\n\n" + "".join(
        f"{'Some words come here. ' * (1 + n % 11)}\n\n{block}\n\n" for n, block in enumerate(blocks)
    )
    server.ok("PUT", "/collections/c", {"chunk_tokens": 200})
    server.upload("c", "guide.md", text.encode(), id="a")
    passages = [part["text"] for part in server.items("c")["a"]["parts"]]
    assert len(passages) > 5
    assert all(any(block in passage for passage in passages) for block in blocks)
    assert all(passage.count("```") % 2 == 0 for passage in passages)
    assert {tuple(hit["heading"]) for hit in server.search("c", "Comment", mode="keyword")} == {("Title",)}
