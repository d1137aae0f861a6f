import re
import subprocess
import sys

import pytest

from tests.servers import ROOT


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
