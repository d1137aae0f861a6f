"""`crossfind search`."""

import json

from tests.app.api.test_auto import notes
from tests.app.api.test_search_defaults import JAGUARS
from tests.app.cli.commands import invoke


def printed(server, *arguments):
    done = invoke(server, "search", "c", *arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_weak_hits_are_folded_away_until_asked_for(server):
    server.add("c", *JAGUARS, *notes())
    folded = printed(server, "jaguar")
    assert (folded.count("(text)"), "weak match" in folded) == (2, False)
    assert folded.endswith("Weaker hits were left out. Add --min-relevance 0 to see them.\n")
    whole = printed(server, "jaguar", "--min-relevance", 0)
    assert (whole.count("(text)"), whole.count("weak match")) == (10, 8)
    assert printed(server, "QX-99999") == "No hits. Add --min-relevance 0 to see weak ones.\n"
    assert printed(server, "jaguar", "--mode", "vector").count("(text)") == 10


def test_operators_apply_and_can_be_switched_off(server):
    server.add("c", *JAGUARS, *notes())
    found = printed(server, "jaguar -cars")
    assert found.startswith("Understood “-cars” as exclude cars. To switch that off, add --ignore exclude.\n")
    assert "for sale" not in found
    for kind in ("exclude", "all"):
        reply = json.loads(printed(server, "jaguar -cars", "--ignore", kind, "--json"))
        assert (reply["results"][0]["id"], reply["understood"]) == ("car", [])
