"""Over a real channel. Messages are built by field number, so that they share nothing with our .proto."""

import os
import subprocess

import numpy as np
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from app.embed.gemma import spec
from app.embed.gemma.checkpoint import find_files
from app.embed.reference import load_cases
from tests.servers import ROOT, crossfind, free_port

grpc = pytest.importorskip("grpc", reason="Needs the extra `grpc`")

MODEL, MODEL_FILE, OPTIONS, PROMPT, TEXT, IDENTITY = 1, 21, 62, 1, 36, 54
QUERY = next(case for case in load_cases() if case.name == "query")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@pytest.fixture(scope="module")
def call():
    address = f"127.0.0.1:{free_port()}"
    command, variables = (
        crossfind("grpc", "--addr", address, fake=False),
        {"LOCALAI_GRPC_AUTH_TOKEN": "token"},
    )
    with (
        subprocess.Popen(command, cwd=ROOT, env=os.environ | variables) as process,
        grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):

        def call(method, *fields, token="token"):
            request = b"".join(
                varint(n << 3 | 2) + varint(len(text.encode())) + text.encode() for n, text in fields
            )
            rpc = channel.unary_unary(f"/backend.Backend/{method}")
            reply = rpc(
                request, timeout=300, wait_for_ready=True, metadata=[("authorization", f"Bearer {token}")]
            )
            return {field.field_number: field.data for field in UnknownFieldSet(Empty.FromString(reply))}

        yield call
        process.terminate()
    assert process.returncode == 0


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
