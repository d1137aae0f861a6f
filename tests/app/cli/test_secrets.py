"""No key appears in help, errors, logs or a child process."""

import logging

import click
import psutil
import pytest
from click.testing import CliRunner

from app.cli.main import crossfind
from app.runtime.credentials import RedactingFormatter, keep_secret
from crossfind_client import Client, Unreachable
from tests.files import text_pdf
from tests.servers import free_port, run

KEY = "hunter2-hunter2"


def command_lines(command=crossfind, path=()):
    yield path
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from command_lines(command.get_command(None, name), (*path, name))


@pytest.mark.parametrize("path", list(command_lines()), ids=" ".join)
def test_no_help_shows_a_key(path):
    variables = dict.fromkeys(("CROSSFIND_API_KEY", "CROSSFIND_READ_KEY", "LOCALAI_GRPC_AUTH_TOKEN"), KEY)
    variables["CROSSFIND_URL"] = f"http://me:{KEY}@127.0.0.1:8010"
    result = CliRunner().invoke(crossfind, [*path, "--help"], env=variables)
    assert "Usage:" in result.output
    assert KEY not in result.output


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        (["status"], {"CROSSFIND_API_KEY": f"{KEY}\r"}, "--api-key must be printable"),
        (["status", "--api-key", f"{KEY}é"], {}, "--api-key must be printable"),
        (
            ["status", "--url", f"http://me:{KEY}@127.0.0.1:PORT"],
            {},
            "Cannot reach a server at http://***@127",
        ),
        (["status", "--url", f"http://me:{KEY}/@127.0.0.1"], {}, "--url is malformed"),
        (["status", KEY], {"CROSSFIND_API_KEY": KEY}, "unexpected extra argument"),
        (["status", "cf_" + KEY.ljust(43, "x")], {}, "unexpected extra argument"),
    ],
)
def test_no_error_shows_a_key(arguments, variables, words):
    port = str(free_port())
    variables = variables | {"CROSSFIND_URL": f"http://127.0.0.1:{port}"}
    done = run(*(each.replace("PORT", port) for each in arguments), env=variables)
    assert words in done.stderr
    assert KEY not in done.stdout + done.stderr


def test_a_key_pasted_in_place_of_its_id_is_not_sent_back(start_server):
    assert KEY not in start_server(api_key="main").refused(404, "DELETE", f"/keys/{KEY}")["message"]


def test_the_python_client_s_errors_show_no_key():
    with pytest.raises(ValueError, match="line break") as malformed:
        Client(key=f"{KEY}\n")
    with pytest.raises(Unreachable) as unreachable:
        Client(f"http://me:{KEY}@127.0.0.1:{free_port()}").request("GET", "/health")
    assert KEY not in f"{malformed.value} {unreachable.value}"


def test_a_library_s_traceback_shows_no_key():
    keep_secret(KEY)
    error = ValueError(f"Illegal header value b'Bearer {KEY}' for https://me:other@proxy.test/")
    record = logging.makeLogRecord({"msg": "Failed", "exc_info": (ValueError, error, None)})
    assert RedactingFormatter().format(record).endswith("b'Bearer ***' for https://***@proxy.test/")


def test_no_log_line_or_child_process_has_a_key(start_process):
    variables = {"CROSSFIND_API_KEY": KEY, "CROSSFIND_READ_KEY": f"read-{KEY}"}
    server = start_process("--log-level", "debug", key=KEY, env=variables)
    server.upload("c", "a.pdf", text_pdf("Replace the gasket yearly."))
    server.get("/collections", headers={"X-Request-Id": KEY})
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert children
    assert KEY not in repr([(child.cmdline(), child.environ()) for child in children])
    server.stop()
    assert "GET /collections 200" in server.log()
    assert KEY not in server.log()
