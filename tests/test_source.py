import re

from tests.servers import ROOT


def test_no_pattern_repeats_a_group_possessively():
    """Python 3.11.2, as in Debian 12 and Raspberry Pi OS, matches those wrongly. An atomic group does the same job."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    sources = [path for package in ("app", "index") for path in (ROOT / package).rglob("*.py")]
    assert sources
    assert [path for path in sources if possessive.search(path.read_text("utf-8"))] == []
