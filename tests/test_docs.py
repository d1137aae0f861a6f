"""The manual's examples run, its commands exist, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from itertools import takewhile

import click
import pytest

from app.cli.main import crossfind
from tests import servers
from tests.app.sync.watching import rested, write
from tests.hurried_crossfind import hurry_watchers
from tests.servers import ROOT, SAMPLES


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def output_of(script, server):
    script = script.replace("http://localhost:8010", server.url)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(("page", "count"), [("docs/rag.md", 3), ("clients/python/README.md", 1)])
def test_the_walk_throughs_print_what_they_say(real_server, page, count):
    printed = [output_of(script, real_server) for script in blocks(page, "python")]
    assert (len(printed), printed) == (count, blocks(page, "text"))


def test_the_readmes_example_runs(real_server):
    assert [output_of(script, real_server) for script in blocks("README.md", "python")] == ["256\n"]


PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
GUIDES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in (
            "start-household",
            "start-card",
            "folders",
            "search",
            "ask",
            "library",
            "operations",
            "clients",
            "mcp",
        )
    ),
]
# These need root, a card, a download or an extra. Their own tests run them, and here only their flags are checked.
ONLY_PARSED = re.compile(r"crossfind (service|doctor|models|grpc)|--(assets|ray-address|model) ")


def commands(page):
    """The commands of a page's shell examples. One may go on over several lines."""
    held = ""
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        held += line + "\n"
        with suppress(ValueError):  # A quotation is still open.
            words, command, held = shlex.split(held, comments=True), held.strip(), ""
            if words:
                yield command, words


@pytest.mark.parametrize("page", [page for page in PAGES if "reference-" not in page])
def test_every_command_in_the_docs_exists_with_its_flags(page):
    for command, words in commands(page):
        starts = [
            n
            for n, word in enumerate(words)
            if word in ("crossfind", ".venv/bin/crossfind", "$(command -v crossfind)")
        ]
        if not starts or words[0] in ("pipx", "claude") or re.match(r"docker (build|run)", command):
            continue
        found, arguments = (
            crossfind,
            list(takewhile(lambda word: word not in ("|", "&&"), words[starts[-1] + 1 :])),
        )
        while isinstance(found, click.Group) and arguments and not arguments[0].startswith("-"):
            found = found.get_command(click.Context(found), arguments.pop(0))
            assert found, command
        flags = {flag for each in found.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in arguments if word.startswith("--")} <= flags | {"--help"}, command


def test_every_link_in_the_docs_leads_to_a_file_and_a_heading():
    def prose(path):
        return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)

    def anchors(path):
        headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    pages = [*(ROOT / page for page in PAGES), ROOT / "CHANGELOG.md", ROOT / "clients/python/README.md"]
    links = [
        (page, *link)
        for page in pages
        for link in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    ]
    targets = (
        (page, (page.parent / name).resolve() if name else page, anchor) for page, name, anchor in links
    )
    known = cache(anchors)
    broken = [
        (page.name, path.name, anchor)
        for page, path, anchor in targets
        if not path.exists() or (anchor and anchor not in known(path))
    ]
    assert (len(links) > 200, broken) == (True, [])


@pytest.mark.parametrize(
    "page", [GUIDES[0], *(pytest.param(page, marks=pytest.mark.slow) for page in GUIDES[1:])]
)
def test_a_guide_s_commands_run(page, start_server, start_process, tmp_path, monkeypatch):
    """The examples' home folder and drives are made under `tmp_path`, and the model is the fake one."""
    hurry_watchers(monkeypatch.setattr)
    cat = (SAMPLES / "cat.jpg").read_bytes()
    home = {
        "Pictures/cat.jpg": cat,
        "Documents/manuals/pump.txt": "Replace the gasket.",
        "Podcasts/notes.txt": "A talk",
    }
    write(tmp_path, home | {f"{drive}/nas/docs/house/boiler.txt": "The boiler" for drive in ("mnt", "media")})
    server = start_server(api_key="main", local_files=tmp_path)
    server.ok("POST", "/collections/docs/folders", {"path": f"{tmp_path}/mnt/nas/docs"})
    server.upload("library", "cat.jpg", cat)
    rested(server, "docs")
    variables = {
        "HOME": str(tmp_path),
        "CROSSFIND_URL": server.url,
        "CROSSFIND_API_KEY": "main",
        "no_proxy": "*",
    }
    programs = f"""crossfind() {{ {shlex.join(servers.crossfind())} "$@"; }}
        curl() {{ command curl --silent --show-error --fail-with-body -H 'Authorization: Bearer main' "$@"; }}"""
    ran = 0
    for command, words in commands(page):
        if words[0] not in ("crossfind", "curl") or ONLY_PARSED.search(command):
            continue
        local = re.sub(
            r"(?<=[\s=\"])(/mnt|/media)/|~/", lambda found: f"{tmp_path}{found[1] or ''}/", command
        )
        ran += 1
        if words[1] == "serve":
            assert (
                start_process(*shlex.split(local, comments=True)[2:], data=tmp_path / f"data {ran}").stop()
                == 0
            )
            variables["CROSSFIND_DATA"] = str(tmp_path / f"data {ran}")
            continue
        if words[1] == "move":
            shutil.rmtree(tmp_path / "mnt/nas/docs")
        elif not (tmp_path / "mnt/nas/docs").exists():  # The later examples still name the old place.
            local = local.replace("/mnt/", "/media/")
        if "ID" in words:
            local = local.replace(" ID", " " + server.ok("GET", "/keys")["keys"][0]["id"])
        script = f"{programs}\n{local.replace('localhost:8010', server.url)}"
        done = subprocess.run(
            ["bash", "-c", script], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    assert ran
