import difflib
import re

import pytest

from docs.make_reference import DOCS, PAGES


@pytest.mark.parametrize("filename", PAGES)
def test_the_reference_matches_the_code(filename):
    committed, wanted = (DOCS / filename).read_text("utf-8"), PAGES[filename]()
    lines = difflib.unified_diff(
        committed.splitlines(), wanted.splitlines(), "page", "code", n=0, lineterm=""
    )
    if difference := "\n".join(list(lines)[:40]):
        advice = f"docs/{filename} is out of date. Run `make docs`, and commit the page."
        pytest.fail(f"{advice}\n{difference}", pytrace=False)


@pytest.mark.parametrize("filename", PAGES)
def test_each_link_within_the_reference_has_one_heading(filename):
    page = (DOCS / filename).read_text("utf-8")
    headings = re.findall(r"^#+ (.*)", page, re.MULTILINE)
    anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert [link for link in re.findall(r"\]\(#(.*?)\)", page) if anchors.count(link) != 1] == []
