"""`crossfind service`, in temporary folders and with a stand-in for systemctl. No unit is installed on this machine."""

import json
import os
import pwd
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pytest
from click.testing import CliRunner
from huggingface_hub import constants

from app.cli.main import crossfind
from app.cli.serve import serve
from app.models.embedder.options import ModelOptions
from app.runtime.credentials import stored_key
from app.systemd import accounts, manager, placement
from index.errors import SetupError
from tests.servers import Client, eventually, free_port
from tests.simulated import systemctl
from tests.simulated.systemctl import command_of, environment_of, settings, words

ODD = "a b'c\"d%h$HOME${x}\\n:e;é"
KEY = "k\"e'y $x `y` \\ %h#0123456789"
REAL_CACHE = ModelOptions().cache
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="Asking as another user needs root.")


class Machine:
    def __init__(self, root, monkeypatch):
        self.root, self.home, self._patch = root, root / "home", monkeypatch
        for folder in ("home", "bin", "run/systemd/system"):
            (root / folder).mkdir(parents=True)
        (root / "calls").touch()
        self.program("systemctl", f'exec {sys.executable} {systemctl.__file__} "$@"')
        self.program("loginctl", f'echo "$@" > {root}/lingers')
        self.program("useradd", f'echo "$@" > {root}/added')
        self.program("unshare", "true")
        for name in [name for name in os.environ if re.match("(?i)XDG_|SUDO_|HF_|CROSSFIND_|.*_proxy", name)]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(self.home))
        monkeypatch.setenv("PATH", str(root / "bin"), prepend=os.pathsep)
        monkeypatch.setenv("SIMULATED_SYSTEMD", str(root))
        monkeypatch.setattr(manager, "ROOT", root)
        # The caller is a person, who can read and write whatever the tests can.
        monkeypatch.setattr(accounts.Account, "_succeeds", _succeeds_as_we_do)
        self.log_in(accounts.Account("pi", 1000, 1000, self.home))

    def log_in(self, account):
        self._patch.setattr(accounts, "current", lambda: account)
        self.unit, self.keys = manager.Manager().unit_file, manager.Manager().environment_file
        self._patch.setenv("SIMULATED_UNIT", str(self.unit))

    def program(self, name, script):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.root / "bin" / name).chmod(0o755)

    def run(self, *arguments, **variables):
        return CliRunner().invoke(
            crossfind, ["service", *map(str, arguments)], env=variables, catch_exceptions=False
        )

    def printed(self, *flags, **variables):
        result = self.run("install", "--print", *flags, **variables)
        assert result.exit_code == 0, result.output
        return result.stdout

    def calls(self):
        return [" ".join(json.loads(line)) for line in (self.root / "calls").read_text().splitlines()]

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.root.rglob("*")}


_succeeds = accounts.Account._succeeds


def _succeeds_as_we_do(account, *command):
    return _succeeds(replace(account, uid=0, exists=False), *command)


@pytest.fixture
def machine(monkeypatch):
    with tempfile.TemporaryDirectory() as name:  # Other users cannot enter pytest's own.
        Path(name).chmod(0o755)
        yield Machine(Path(name), monkeypatch)
        systemctl.stop(Path(name))


@pytest.fixture
def system(machine, monkeypatch):
    """Root calls, for an installation that all can read. Other users' rights are really tried."""
    monkeypatch.setattr(accounts.Account, "_succeeds", _succeeds)
    monkeypatch.setattr(placement, "installation", lambda: [machine.root / "bin" / "systemctl"])
    monkeypatch.setattr(manager.Manager, "wait_until_listening", lambda _: True)
    machine.program("systemctl", f'echo "[\\"$*\\"]" >> {machine.root}/calls')
    machine.log_in(accounts.named("root"))
    return machine


def test_one_command_leaves_a_server_that_finds_the_watched_files(machine):
    (photos := machine.root / f"{ODD}\nline").mkdir()
    (photos / "tides.txt").write_text("The Moon pulls the oceans.")
    data, port = machine.root / f"data {ODD}", free_port()
    flags = ["--port", port, "--text-only", "--cache", REAL_CACHE]
    done = machine.run(
        "install", *flags, "--data", data, "--watch", f"notes={photos}",
        CROSSFIND_API_KEY=KEY, HF_HUB_CACHE=constants.HF_HUB_CACHE, HF_HUB_OFFLINE="1",
    )  # fmt: skip
    assert f"running at http://127.0.0.1:{port}" in done.output
    assert machine.calls()[1:4] == [
        "--user daemon-reload",
        "--user enable crossfind.service",
        "--user restart crossfind.service",
    ]
    assert (machine.root / "lingers").read_text().endswith("enable-linger pi\n")
    assert machine.keys.stat().st_mode & 0o777 == 0o600
    assert "0123456789" not in machine.unit.read_text() + done.output
    with Client(f"http://127.0.0.1:{port}", KEY) as server:
        eventually(lambda: server.get("/collections/notes").json().get("count"), 600)
        server.idle("notes")
        [hit] = server.search("notes", "why are there tides?")
        server.ok("PATCH", f"/collections/notes/items/{quote(hit['id'], safe='')}", {"title": "Mine"})

    # The key, the library and the watched folder are kept, even with its drive away.
    photos.rename(machine.root / "away")
    again = machine.run("install", "--port", port := free_port(), HF_HUB_OFFLINE="1")
    assert "had --text-only, and this one does not" in again.stderr
    assert "is absent" in again.stderr
    with Client(f"http://127.0.0.1:{port}", KEY) as server, Client(server.url) as stranger:
        assert server.items("notes")[hit["id"]]["title"] == "Mine"
        assert stranger.get("/collections").status_code == 401

    assert str(data) in machine.run("uninstall").output
    assert not machine.unit.exists() and not (machine.root / "pid").exists()
    assert (data / "crossfind.db").exists() and machine.keys.exists()
    before = machine.files()
    assert "TMPDIR" in machine.printed("--data", data, "--watch", f"notes={photos}")
    assert machine.files() == before


def test_a_server_on_the_network_is_left_to_make_its_key(machine, monkeypatch):
    monkeypatch.setattr(manager.Manager, "wait_until_listening", lambda _: True)
    machine.program("systemctl", "true")
    machine.program("loginctl", "false")
    done, data = machine.run("install", "--host", "0.0.0.0"), machine.home / ".local/share/crossfind"
    assert f"crossfind keys show --data {data}" in done.output
    assert "sudo loginctl enable-linger pi" in done.output
    assert (stored_key(data), machine.keys.read_text()) == (None, "")


def test_a_server_that_stops_at_once_is_not_called_running(machine):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SetupError, match="journalctl"):
        machine.run("install", "--port", taken.getsockname()[1], HF_HUB_OFFLINE="1")
    assert "Cannot listen" in (machine.root / "journal").read_text()


def test_print_changes_nothing_shows_no_secret_and_needs_no_systemd(machine):
    (machine.root / "run/systemd/system").rmdir()
    before = machine.files()
    secrets = {"HF_TOKEN": "hunter1", "https_proxy": "http://me:hunter2@127.0.0.1:9"}
    flags = ["--api-key", "hunter3", "--read-key", "hunter4", "--ray-address", "ray://me:hunter5@127.0.0.1:9"]
    result = machine.run("install", "--print", *flags, **secrets)
    assert "ExecStart=" in result.stdout and "CROSSFIND_READ_KEY" in result.stderr
    assert "hunter" not in result.output
    for command in ("install", "uninstall"):
        with pytest.raises(SetupError, match="does not run systemd"):
            machine.run(command)
    assert machine.files() == before


def test_the_service_gets_the_flags_and_variables_that_were_given(machine, monkeypatch):
    monkeypatch.chdir(machine.root)
    for name in ("whisper", "docs", "bundle"):
        Path(name).mkdir()
    Path("cert.pem").touch()
    flags = "--speech-model whisper --watch docs --assets bundle --tls-cert cert.pem --backup-dir backups"
    flags += (
        " --allow-local-files docs --index-memory 2G --demo --cors-origin a --cors-origin b --model-task=-x"
    )
    text = machine.printed(*flags.split(), CROSSFIND_BACKUP_KEEP="3", CROSSFIND_TEXT_ONLY="0")
    program, command, *arguments = command_of(text)
    assert (Path(program).parent, command) == (Path(sys.executable).parent, "serve")
    root, got = Path.cwd(), serve.make_context("serve", arguments).params
    wanted = {
        "speech_model": f"{root}/whisper",
        "watch": (f"library={root}/docs",),
        "assets": root / "bundle",
        "tls_cert": root / "cert.pem",
        "allow_local_files": f"{root}/docs",
        "index_memory": 2 << 30,
        "demo": True,
        "text_only": False,
        "cors_origin": ("a", "b"),
        "model_task": "-x",
        "backup_keep": 3,
    }
    assert {name: got[name] for name in wanted} == wanted
    caches = [f"{machine.home}/.cache/{name}" for name in ("crossfind", "huggingface", "huggingface/hub")]
    writable = {"/run/lock", f"{root}/backups", f"{machine.home}/.local/share/crossfind", *caches}
    assert {words(line)[0] for line in settings(text, "ReadWritePaths")} == {f"-{path}" for path in writable}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--watch", "/no/such/folder"], "is not there"),
        (["--read-key", "0123456789"], "needs a different --api-key"),
        (["--backup-dir", "/a\nExecStartPre=/bin/true"], "control character"),
        (["--user", "daemon"], "Only root"),
    ],
)
def test_what_could_not_start_is_refused_before_any_change(machine, flags, cause):
    with pytest.raises(SetupError, match=cause):
        machine.run("install", *flags)
    assert not list(machine.home.iterdir())


def test_an_environment_in_a_cache_is_refused(machine, monkeypatch):
    (machine.root / "CACHEDIR.TAG").touch()
    monkeypatch.setattr(sys, "prefix", str(machine.root / "archive" / "x"))
    with pytest.raises(SetupError, match="pipx install"):
        machine.printed()


def test_without_user_namespaces_the_unit_asks_for_none(machine):
    assert "PrivateUsers=yes" in machine.printed()
    machine.program("unshare", "false")
    result = machine.run("install", "--print")
    assert not re.findall("^(Protect|Private|Capability|ReadWrite)", result.stdout, re.MULTILINE)
    assert "NoNewPrivileges=yes" in result.stdout and "forbids user namespaces" in result.stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="Needs systemd-analyze.")
@pytest.mark.parametrize("scope", ["--system", "--user"])
def test_systemd_reads_odd_paths_as_they_were_given(machine, monkeypatch, scope):
    if scope == "--system":
        machine.log_in(accounts.named("root"))
    (watched := machine.root / f"{ODD}\nline").mkdir()
    (python := machine.root / f"python {ODD}").symlink_to(sys.executable)
    monkeypatch.setattr(placement, "program", lambda: [str(python)])
    data, unit = machine.root / ODD, machine.root / "crossfind.service"
    unit.write_text(machine.printed("--watch", watched, "--data", data, HF_HOME=f"{data} hub"))
    verify = ["systemd-analyze", "verify", scope, "--man=no", unit]
    variables = os.environ | {"XDG_RUNTIME_DIR": str(machine.root / "run")}
    done = subprocess.run(verify, env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and "crossfind" not in done.stderr, done.stderr
    variables["SYSTEMD_LOG_LEVEL"] = "debug"
    dump = subprocess.run(verify, env=variables, capture_output=True, text=True).stdout
    assert f"Environment: HF_HOME={data} hub\n" in dump
    assert f"-{data} " in re.findall("ReadWritePaths:.*", dump)[0]
    # The dump quotes as a shell does, except for \n. systemd halves each $$ only as it starts the command.
    [line] = re.findall("Command Line: (.*)", dump)
    quoted = [
        re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], w)
        for w in re.findall(r'"((?:\\.|[^"\\])*)"', line)
    ]
    assert [word.replace("$$", "$") for word in quoted[1:4]] == [
        str(python),
        f"--data={data}",
        f"--watch=library={watched}",
    ]


@as_root
def test_root_makes_a_user_for_the_service_and_keeps_the_card_in_reach(system, monkeypatch):
    nobody, look_up = pwd.getpwnam("nobody"), pwd.getpwnam

    def getpwnam(name):
        if name != "crossfind":
            return look_up(name)
        if not (system.root / "added").exists():
            raise KeyError(name)
        return pwd.struct_passwd((name, *nobody[1:]))

    monkeypatch.setattr(pwd, "getpwnam", getpwnam)
    monkeypatch.setattr(placement, "installation", lambda: [Path("/bin/sh")])
    system.run("install")
    assert system.calls() == ["daemon-reload", "enable crossfind.service", "restart crossfind.service"]
    data = (system.root / "var/lib/crossfind").stat()
    assert (data.st_uid, data.st_mode & 0o777) == (nobody.pw_uid, 0o700)
    assert accounts.named("crossfind").may("write", system.root / "var/cache/crossfind/huggingface/hub")
    lines = system.unit.read_text().splitlines()
    assert not [line for line in lines if line.startswith(("PrivateDevices", "ProtectClock", "Device"))]
    assert {"ReadWritePaths=-/run/lock", "ProtectHome=read-only", "KillMode=mixed"} <= set(lines)
    assert {"User=crossfind", "ProtectSystem=strict", "CapabilityBoundingSet=", "RemoveIPC=yes"} <= set(lines)


@as_root
def test_tmp_is_private_unless_that_would_hide_a_folder(system):
    flags = ["--user", "root", "--data", "/srv/none/data", "--cache", "/srv/none/cache"]
    (link := system.root / "link").symlink_to("/usr/share")
    system_wide = {"HF_HOME": "/srv/none/hub"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(placement, "installation", list)
        assert "PrivateTmp=yes" in system.printed(*flags, "--watch", "/usr/share", **system_wide)
        text = system.printed(*flags, "--watch", link, **system_wide)
    assert "PrivateTmp" not in text and "Environment=TMPDIR=/srv/none/cache/tmp" in text


@as_root
def test_the_user_is_one_who_can_read_the_installation_and_the_folders(system, monkeypatch):
    def user(*flags, **variables):
        return settings(system.printed(*flags, **variables), "User")

    (private := system.root / "private").mkdir(0o700)
    assert user() == ["crossfind"]
    with pytest.raises(SetupError, match=f"crossfind cannot read {private}"):
        user("--watch", private)
    shutil.chown(private, "daemon")
    folders = ["--data", system.root / "data", "--cache", system.root / "cache"]
    hub = {"HF_HOME": str(system.root / "hub")}
    assert user("--watch", private, *folders, **hub) == ["daemon"]
    assert user(*folders, SUDO_USER="nobody", **hub) == ["nobody"]
    assert "RemoveIPC" not in system.printed(*folders, SUDO_USER="nobody", **hub)
    (system.root / "bin").chmod(0o700)
    assert user() == ["root"]


@as_root
def test_a_service_that_was_set_up_by_hand_keeps_its_library_key_and_folders(system, start_server):
    (photos := system.root / "photos").mkdir()
    start_server(data=(data := system.root / "var/lib/crossfind"), watch=(("docs", photos),)).stop()
    subprocess.run(["chmod", "-R", "a+rX", system.root / "var"], check=True)
    subprocess.run(["chown", "-R", "nobody", data], check=True)
    system.unit.parent.mkdir(parents=True)
    system.unit.write_text("[Service]\nUser=nobody\n")
    old = f"# Mine\nCROSSFIND_HOST=0.0.0.0\nCROSSFIND_API_KEY=0123456789\nCROSSFIND_WATCH=docs={photos}\n"
    system.keys.write_text(old)
    flags = ["--data", data, "--cache", system.root / "cache"]
    system.run("install", *flags, "--read-key", KEY, SUDO_USER="daemon", HF_HOME=str(system.root / "hub"))
    text = system.unit.read_text()
    assert settings(text, "User") == ["nobody"]
    assert {"--host=0.0.0.0", f"--data={data}", f"--watch=docs={photos}"} <= set(command_of(text))
    assert system.keys.read_text().startswith(old) and "0123456789" not in text
    assert environment_of(text, "")["CROSSFIND_READ_KEY"] == KEY
    assert system.unit.with_suffix(".service.old").read_text() == "[Service]\nUser=nobody\n"
