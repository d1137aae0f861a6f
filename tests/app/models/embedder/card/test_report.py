"""What `doctor --json` says of a card."""

import json
from contextlib import closing

import pytest

from app.models.embedder.devices.axcl import PCIE, Card, with_hex_codes
from tests.servers import run


def report_on(*flags):
    result = run("doctor", "--device", "axcl", "--json", *flags, fake=False)
    assert result.returncode == 1
    return json.loads(result.stdout), result.stderr


def test_the_report_is_whole_when_the_bundle_does_not_open(card, ours, no_weights):
    card.set(native_log=True)
    (ours / "text_128.axmodel").unlink()
    (ours / "text_128.axmodel").write_text("cut")
    report, log = report_on("--assets", ours)
    assert "the driver's log" in log
    assert (report["ok"], report["inputs"]) == (False, [])
    assert "text_128.axmodel" in report["error"]
    assert report["versions"]["numpy"] and report["machine"]["kernel"]
    assert report["contents"]["files"]["text_128.axmodel"] == 3
    graphs = report["contents"]["graphs"]
    assert "cannot load" in graphs["text_128.axmodel"]["error"]
    assert graphs["audio.axmodel"]["inputs"]["mel"] == {"shape": [1, 1152, 128], "dtype": "float32"}


@pytest.mark.parametrize(("fault", "cause"), [("init", "0x80300181"), ("crash", "process has ended")])
def test_the_report_outlives_the_driver(card, published, no_weights, fault, cause):
    card.set(fault=fault)
    report, _ = report_on("--assets", published, "--text-only")
    assert cause in report["error"]
    assert cause in report["contents"]["graphs"]["a.axmodel"]["error"]


def test_a_broken_driver_shows_without_a_bundle(card):
    card.set(fault="library")
    assert "driver does not load (cannot load library" in report_on()[0]["driver"]
    card.set()
    assert report_on()[0]["driver"] == PCIE
    with closing(Card()):
        assert "another crossfind owns the card" in report_on()[0]["driver"]


def test_only_the_drivers_codes_become_hex():
    assert with_hex_codes("failed -2144337535, 0x-7fcffe7f.") == "failed 0x80300181, 0x80300181."
    assert with_hex_codes("run-2144337535/a, -1, -9999999999") == "run-2144337535/a, -1, -9999999999"
