"""Over a real channel. Messages are built by field number, so that they share nothing with our .proto."""

import os
import signal
import subprocess
from contextlib import contextmanager
from ipaddress import ip_network

import numpy as np
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import find_files
from app.models.embedder.reference import load_cases
from tests.servers import ROOT, crossfind, free_port, run

# Other packages bring `grpc` alone.
pytest.importorskip("grpc_tools", reason="Needs the extra `grpc`")
grpc = pytest.importorskip("grpc")

from app.localai.server import CallerRules  # noqa: E402 - It needs the extra.

MODEL, MODEL_FILE, OPTIONS, PROMPT, IDS, TEXT, IDENTITY = 1, 21, 62, 1, 35, 36, 54
VOCABULARIES = ("cl100k_base", "model")
QUERY = next(case for case in load_cases() if case.name == "query")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@contextmanager
def backend(cache, *flags, address=None, fake=True, token="token", stop=signal.SIGTERM):
    address = address or f"127.0.0.1:{free_port()}"
    command = crossfind("grpc", "--addr", address, *(["--cache", cache] if cache else []), *flags, fake=fake)
    with (
        subprocess.Popen(command, cwd=ROOT, env=os.environ | {"LOCALAI_GRPC_AUTH_TOKEN": token}) as process,
        grpc.insecure_channel(
            address, [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 200)]
        ) as channel,
    ):

        def call(method, *fields, token=token):
            contents = [(n, value.encode() if isinstance(value, str) else value) for n, value in fields]
            request = b"".join(varint(n << 3 | 2) + varint(len(content)) + content for n, content in contents)
            rpc = channel.unary_unary(f"/backend.Backend/{method}")
            metadata = [("authorization", f"Bearer {token}")] if token else []
            reply = rpc(request, timeout=300, wait_for_ready=True, metadata=metadata)
            return {field.field_number: field.data for field in UnknownFieldSet(Empty.FromString(reply))}

        try:
            yield call
        finally:
            process.send_signal(stop)
    assert process.returncode == (0 if stop == signal.SIGTERM else -stop)


@pytest.fixture(scope="module")
def call():
    with backend(None, fake=False) as call:
        yield call


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **options)
    return raised.value.code().name


def test_a_models_life(call):
    assert call("Health") == {1: b"OK"}
    assert refusal(call, "Health", token="wrong") == "UNAUTHENTICATED"
    assert refusal(call, "Embedding", (TEXT, "a")) == "FAILED_PRECONDITION"
    options = [(OPTIONS, each) for each in ("task:query", "dimensions:256", "device:cpu")]
    assert call("LoadModel", (MODEL, spec.MODEL), (MODEL_FILE, f"/models/{spec.MODEL}"), *options)[2] == 1
    assert call("Status")[1] == 2

    reply = call("Embedding", (TEXT, QUERY.text), (IDENTITY, spec.MODEL))
    assert (
        np.frombuffer(reply.pop(1), "<f4") @ QUERY.vector[:256] / np.linalg.norm(QUERY.vector[:256]) > 0.999
    )
    assert reply == {2: 1, 3: 256, 4: QUERY.tokens, 5: 1}
    assert call("TokenizeString", (PROMPT, "one two three"))[1] == 3
    assert refusal(call, "Embedding", (TEXT, "a"), (IDENTITY, "other")) == "NOT_FOUND"
    assert refusal(call, "Embedding", (TEXT, "cat " * 9000)) == "INVALID_ARGUMENT"

    assert call("Free")[2] == 1
    assert 1 not in call("Status")


def test_a_folder_loads_and_a_bad_option_is_explained(call):
    folder = (MODEL, "mine"), (MODEL_FILE, str(find_files(spec.MODEL, download=True)))
    assert call("LoadModel", *folder)[2] == 1
    failure = call("LoadModel", *folder, (OPTIONS, "dimensions:100"))
    assert 2 not in failure
    assert b"768, 512, 256, 128" in failure[1]
    call("Free")


@pytest.mark.parametrize(("flags", "usual"), [(("--token-vocabulary", name), name) for name in VOCABULARIES])
def test_token_ids_are_read_in_the_chosen_vocabulary(flags, usual):
    with backend(None, *flags, fake=False) as call:
        for options, chosen in [
            ((), usual),
            *((((OPTIONS, f"token_vocabulary:{v}"),), v) for v in VOCABULARIES),
        ]:
            assert call("LoadModel", (MODEL, spec.MODEL), *options)[2] == 1
            packed = {
                "cl100k_base": varint(15339) + varint(1917),
                "model": call("TokenizeString", (PROMPT, "hello world"))[2],
            }
            from_text = call("Embedding", (TEXT, "hello world"))
            assert call("Embedding", (IDS, packed[chosen])) == from_text
        assert refusal(call, "Embedding", (IDS, varint(spec.VOCABULARY))) == "INVALID_ARGUMENT"
        failure = call("LoadModel", (MODEL, spec.MODEL), (OPTIONS, "token_vocabulary:gemma"))
        assert failure == {1: b"token_vocabulary is cl100k_base or model, not 'gemma'."}
        call("Free")


def test_the_model_and_its_options_outlast_a_restart_until_it_is_freed(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with backend(tmp_path, address=address, stop=signal.SIGKILL) as call:
        assert (
            call("LoadModel", (MODEL, "mine"), (OPTIONS, "task:query"), (OPTIONS, "dimensions:256"))[2] == 1
        )
        before = call("Embedding", (TEXT, "a cat"))
    with backend(tmp_path, address=address) as call:
        assert call("Embedding", (TEXT, "a cat"), (IDENTITY, "mine")) == before
        assert refusal(call, "Embedding", (TEXT, "a"), (IDENTITY, "other")) == "NOT_FOUND"
    with backend(tmp_path, address=address) as call:
        assert call("TokenizeString", (PROMPT, "one two three"))[1] == 3
        with backend(tmp_path) as neighbour:
            assert refusal(neighbour, "Embedding", (TEXT, "a")) == "FAILED_PRECONDITION"
        call("Free")
        assert refusal(call, "Embedding", (TEXT, "a")) == "FAILED_PRECONDITION"
    assert not list(tmp_path.glob("localai/*"))


def test_localai_sends_no_token_and_is_let_in_by_its_address(tmp_path, capfd):
    with backend(tmp_path, "--allow-from", "127.0.0.0/30") as call:
        assert call("Health", token=None) == {1: b"OK"}
    with backend(tmp_path, "--allow-from", "127.0.0.2") as call:
        assert call("Health") == {1: b"OK"}
        assert [refusal(call, "Health", token=token) for token in (None, None, "wrong")] == [
            "UNAUTHENTICATED"
        ] * 3
    assert capfd.readouterr().err.count("--allow-from 127.0.0.1") == 1
    assert "'localai' does not appear" in run("grpc", "--allow-from", "localai").stderr


def test_without_a_token_only_the_listed_addresses_are_let_in():
    access = CallerRules(None, [ip_network("::1"), ip_network("127.0.0.2")])
    assert access.refusal("ipv6:%5B::1%5D:5000", "") is None
    assert access.refusal("ipv4:127.0.0.2:5000", "") is None
    for sent in ("", "Bearer None", "Bearer "):
        assert "not allowed" in access.refusal("ipv4:127.0.0.1:5000", sent)


def test_token_ids_with_no_vocabulary_are_told_apart_or_refused():
    with backend(None, fake=False) as call:
        assert call("LoadModel", (MODEL, spec.MODEL))[2] == 1
        own = call("TokenizeString", (PROMPT, "hello, world"))[2]
        for ids in (own, varint(15339) + varint(11) + varint(1917)):
            assert call("Embedding", (IDS, ids)) == call("Embedding", (TEXT, "hello, world"))
        assert refusal(call, "Embedding", (IDS, varint(15339))) == "INVALID_ARGUMENT"
        call("Free")
