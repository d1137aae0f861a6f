import re
import subprocess
import sys

from tests.servers import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def output_of(script, server):
    script = script.replace("http://localhost:8010", server.url)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_rag_walk_through_prints_what_it_says(real_server):
    assert [output_of(script, real_server) for script in blocks("docs/rag.md", "python")] == blocks(
        "docs/rag.md", "text"
    )


def test_the_readmes_example_runs(real_server):
    assert [output_of(script, real_server) for script in blocks("README.md", "python")] == ["256\n"]
