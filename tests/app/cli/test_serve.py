import os
import re
import shlex
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from app.cli.main import crossfind
from app.cli.serve import serve
from index.errors import SetupError
from index.store import Store
from tests.servers import Client, run


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("CROSSFIND_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def settings(monkeypatch):
    """What a command line comes to, with nothing started."""
    served = []
    monkeypatch.setattr("app.cli.serve._run", lambda settings, *_: served.append(settings))

    def parse(*flags, **env):
        result = CliRunner().invoke(crossfind, ["serve", *map(str, flags)], env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return served.pop()

    return parse


def failure(*arguments, **options):
    """The one line that a failed start ends with."""
    done = run("serve", *arguments, **options)
    assert done.returncode > 0
    lines = [line for line in done.stderr.splitlines() if " Serving " not in line]
    assert len(lines) == 1, done.stderr
    assert lines[0].startswith("crossfind: ")
    return lines[0]


def test_defaults(settings):
    given = settings()
    assert (given.host, given.port, given.api_key, given.local_files) == ("127.0.0.1", 8010, None, None)
    assert (given.model.model, given.model.device) == ("google/embeddinggemma-2", "auto")
    assert not (given.demo or given.allow_remote or given.cors_origins or given.model.text_only)


def test_flags_and_variables_agree(settings, tmp_path):
    values = {
        "host": "0.0.0.0",
        "port": "9000",
        "data": str(tmp_path),
        "api-key": "secret",
        "device": "cpu",
        "assets": str(tmp_path),
        "cors-origin": "https://a.example,https://b.example",
        "allow-local-files": str(tmp_path),
        "index-memory": "1.5G",
        "max-json-bytes": "2M",
        "max-inputs": "7",
    }
    given = settings("--demo", "--text-only", *(f"--{name}={value}" for name, value in values.items()))
    variables = {f"CROSSFIND_{name.upper().replace('-', '_')}": value for name, value in values.items()}
    assert settings(CROSSFIND_DEMO="1", CROSSFIND_TEXT_ONLY="true", **variables) == given
    assert (given.port, given.api_key, given.data, given.demo) == (9000, "secret", tmp_path, True)
    assert (given.model.device, given.model.assets, given.model.text_only) == ("cpu", tmp_path, True)
    assert (given.index_memory, given.limits.json_bytes, given.limits.inputs) == (3 << 29, 2 << 20, 7)
    assert given.cors_origins == ("https://a.example", "https://b.example")
    assert given.local_files == tmp_path.resolve()


def test_every_flag_has_its_variable():
    for flag in serve.params:
        assert flag.envvar == "CROSSFIND_" + flag.opts[0][2:].upper().replace("-", "_")


def test_a_flag_beats_its_variable(settings):
    assert settings("--port", 9001, CROSSFIND_PORT="9002").port == 9001


def test_any_local_file_is_for_loopback_only(settings):
    assert settings("--allow-local-files", "--demo").local_files == Path("/")
    assert settings(CROSSFIND_ALLOW_LOCAL_FILES="false").local_files is None
    assert settings("--host", "0.0.0.0", "--allow-remote").allow_remote
    with pytest.raises(SetupError, match="needs a folder"):
        settings("--host", "0.0.0.0", "--allow-remote", "--allow-local-files")


def test_a_server_takes_its_key_from_a_variable_and_stops_cleanly(start_process):
    server = start_process(key="secret", env={"CROSSFIND_API_KEY": "secret"})
    server.ok("POST", "/v1/embeddings", {"input": "a"})
    with Client(server.url) as stranger:
        stranger.refused(401, "GET", "/v1/models")
    assert server.stop() == 0
    assert "secret" not in server.log()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--read-key", "reader"], "needs a different --api-key"),
        (["--api-key", ""], "not empty"),
        (["--index-memory", "lots"], "512M"),
    ],
)
def test_bad_flags(tmp_path, flags, words):
    assert words in failure("--data", tmp_path, "--port", 0, *flags)


def test_a_busy_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = failure("--data", tmp_path, "--port", port)
    assert str(port) in line
    assert "--port" in line


def test_a_bad_model_folder(tmp_path):
    line = failure("--data", tmp_path / "data", "--port", 0, "--model", tmp_path, fake=False)
    assert "model.safetensors" in line
    assert "--model" in line


def test_a_first_start_on_the_network_makes_a_key_and_keeps_it(start_process, tmp_path):
    assert "No key is stored" in run("keys", "show", "--data", tmp_path / "data").stderr
    server = start_process("--host", "0.0.0.0")
    server.refused(401, "GET", "/collections")
    command = re.search("run: crossfind (.*)", server.log())[1]
    key = run(*shlex.split(command)).stdout.strip()
    Client(server.url, key).add("c", {"text": "tea"})
    assert run("status", "--url", server.url, env={"CROSSFIND_DATA": str(server.data)}).stdout.startswith(
        "c: 1 item"
    )
    assert (server.data / "api-key").stat().st_mode & 0o777 == 0o600
    assert key.encode() not in Client(server.url, key).get("/backup").content
    server.stop()
    assert len(key) > 40
    assert key not in server.log()
    server = start_process("--host", "0.0.0.0")
    assert Client(server.url, key).search("c", "tea")
    server.stop()
    server = start_process("--host", "0.0.0.0", "--api-key", "another")
    Client(server.url, key).refused(401, "GET", "/collections")


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
def test_a_data_folder_on_the_network_is_refused(tmp_path, monkeypatch, kind):
    (tmp_path / "nas" / "local").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "nas")
    nas = tmp_path.resolve() / "nas"
    mounts = [("/", "ext4"), (nas, "autofs"), (nas, kind), (nas / "local", "ext4")]
    partitions = [SimpleNamespace(mountpoint=str(path), fstype=name) for path, name in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: partitions)
    with pytest.raises(SetupError, match=f"network file system \\({kind}\\)"):
        Store(tmp_path / "link" / "data")
    assert not (nas / "data" / "crossfind.db").exists()
    for folder in (nas / "local", tmp_path / "nas-2"):
        Store(folder).close()
