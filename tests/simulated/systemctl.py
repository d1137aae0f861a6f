"""Stands in for systemctl. It records its calls, and runs the unit's command with the unit's environment.

SIMULATED_SYSTEMD names its folder, and SIMULATED_UNIT the unit. It makes no sandbox, and changes no user.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def settings(text, name):
    return re.findall(f"^{name}=(.*)$", text, re.MULTILINE)


def words(line):
    """By the rules in systemd.syntax(7)."""

    def unescaped(word):
        return re.sub(
            rb"\\x(..)|\\(.)", lambda found: found[2] or bytes([int(found[1], 16)]), os.fsencode(word)
        )

    found = re.findall(r'"((?:\\.|[^"\\])*)"|(\S+)', line)
    return [os.fsdecode(unescaped(quoted or plain)).replace("%%", "%") for quoted, plain in found]


def command_of(text):
    return [word.replace("$$", "$") for word in words(*settings(text, "ExecStart"))]


def environment_of(text, home):
    [file] = settings(text, "EnvironmentFile")
    # systemd reads that file's quotes as a shell does.
    script = f"set -a; . {shlex.quote(file.replace('%h', home))}; env -0"
    own = dict(words(line)[0].split("=", 1) for line in settings(text, "Environment"))
    listed = subprocess.check_output(["/bin/sh", "-c", script], env=own | {"PATH": os.defpath}, text=True)
    return dict(entry.split("=", 1) for entry in listed.split("\0") if entry)


def stop(folder):
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        server = psutil.Process(int((folder / "pid").read_text()))
        (folder / "pid").unlink()
        server.terminate()
        while server.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)


def main():
    folder, arguments = Path(os.environ["SIMULATED_SYSTEMD"]), sys.argv[1:]
    with (folder / "calls").open("a") as calls:
        print(json.dumps(arguments), file=calls)
    if "restart" in arguments or "--now" in arguments:
        stop(folder)
    if "restart" in arguments:
        text, log = Path(os.environ["SIMULATED_UNIT"]).read_text(), (folder / "journal").open("a")
        variables = environment_of(text, str(folder / "home"))
        server = subprocess.Popen(command_of(text), env=variables, cwd="/", stdout=log, stderr=log)
        (folder / "pid").write_text(str(server.pid))
    if "--property=MainPID" in arguments:
        print((folder / "pid").read_text())


if __name__ == "__main__":
    main()
