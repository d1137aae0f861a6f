"""Each of this CPU's kernels against the portable float32 graphs, on small made-up towers.

EMULATED_KERNELS="dotprod i8mm" tests Arm's kernels instead, under qemu.
"""

import copy
import os
import threading
from functools import cache

import numpy as np
import pytest

from app.models.embedder.devices.cpu import OnnxRunner
from app.models.embedder.gemma import mel, transformer
from app.models.embedder.gemma.balances import Balance, neutral
from app.models.embedder.gemma.cpu_towers import attention_tiles
from app.models.embedder.gemma.fused import PackedGraph
from app.models.embedder.gemma.graph import Halving, Heads
from app.models.embedder.gemma.kernel_graph import KernelGraph
from app.models.embedder.interface import Abandoned, Lane
from app.models.embedder.kernels import compiler, library
from app.models.embedder.kernels.runner import KernelRunner
from app.models.speech import parakeet_graphs
from bench.arm.emulated_kernels import EmulatedKernels

WINDOW = 512
EMULATED = os.environ.get("EMULATED_KERNELS", "").split()


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


class Pair:
    """One definition, as a kernel program and as a portable graph."""

    def __init__(
        self, folder, kernels, define, feed, lengths, balance=neutral, graphs=(KernelGraph, PackedGraph)
    ):
        self._folder, self._kernels = folder, kernels
        balances = type("Balances", (), {"take": staticmethod(balance)})
        for_kernels, portable = graphs
        for g in (
            for_kernels(folder / "kernel", kernels, balances),
            portable(folder / "portable", "float32"),
        ):
            inputs = {
                name: g.input(name, [f"{name}{n}" for n in range(x.ndim - 1)] + [x.shape[-1]])
                for name, x in feed.items()
            }
            g.save("y", define(g, **inputs), None)
        bounds = np.cumsum([0, *lengths])
        self.feed = {**feed, "bounds": bounds, **attention_tiles(bounds)}

    def run(self, threads=2, lane=None, **feed):
        runner = KernelRunner(lambda: self._folder / "kernel", self._kernels, threads)
        return runner.run(self.feed | feed, lane or Lane())["y"][0]

    def run_portable(self, **feed):
        runner = OnnxRunner(lambda: self._folder / "portable", 1, background=False)
        return runner.run(self.feed | feed, Lane())["y"][0]

    def error(self, result=None):
        """Of the worst row, as a share of its length. By default, of the kernels' result."""
        expected = self.run_portable()
        errors = np.linalg.norm((self.run() if result is None else result) - expected, axis=1)
        return (errors / np.linalg.norm(expected, axis=1)).max()


@pytest.fixture(scope="module", params=EMULATED or library.available())
def kernels(request, tmp_path_factory):
    if EMULATED:
        return EmulatedKernels(request.param, tmp_path_factory.mktemp("arm"))
    return library.Kernels(request.param)


@pytest.fixture
def pair(kernels, tmp_path):
    return lambda *arguments, **options: Pair(tmp_path, copy.copy(kernels), *arguments, **options)


def test_this_install_has_compiled_every_instruction_set():
    known = compiler.INSTRUCTION_SETS.get(library.platform.machine())
    compiled = {path.stem for path in (compiler.LIBRARIES / compiler.digest()).glob("*.so")}
    assert compiled == ({"cpu", *known} if known else set())


OPERATIONS = {
    "gelu": lambda g, x: g.gelu(g.mul(x, 30.0)),
    "silu": lambda g, x: g.silu(x),
    "sigmoid": lambda g, x: g.sigmoid(g.mul(x, 50.0)),
    "clip": lambda g, x: g.clip(x, np.array(-0.5, np.float32), np.array(1, np.float32)),
    "residual": lambda g, x: g.add(x, g.mul(g.rms_norm(x, noise(512)), x)),
    "head_norm": lambda g, x: g.head_norm(x, noise(64), 8),
    "pool": lambda g, x: g.pool(x, 9, 512, 0.3),
    "convolve_causally": lambda g, x: g.convolve_causally(x, noise(512, 1, 5)),
    "precise_linear": lambda g, x: g.precise_linear(x, noise(768, 512)),
}


@pytest.mark.parametrize("rows", [9, 153])
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_in_floats_matches(pair, name, rows):
    assert pair(OPERATIONS[name], {"x": noise(1, rows, 512)}, [rows]).error() < 2e-4


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 7, 144, 145, 301])
def test_a_linear_layer_loses_only_its_rounding(pair, rows):
    x = noise(1, rows, 768)
    x[..., 5] *= 10
    assert pair(lambda g, x: g.linear(x, noise(512, 768)), {"x": x}, [rows]).error() < 0.016


def test_a_balance_changes_only_the_rounding(pair):
    balance = Balance(100 * noise(512), np.exp(2 * noise(512, seed=1)))
    x = noise(1, 20, 512) * balance.scales + balance.means
    weight = noise(256, 512) / balance.scales

    def centred(g, x):
        return g.add(g.linear(x, weight), -weight @ balance.means)

    assert pair(centred, {"x": x}, [20], lambda _: balance).error() < 0.016
    assert pair(centred, {"x": x}, [20]).error() > 1


def test_the_largest_products_do_not_saturate(pair):
    """A lone channel rotates into bytes that are all at their peak, in the weights and the activations alike."""
    spikes = np.eye(256, dtype=np.float32)
    assert pair(lambda g, x: g.linear(x, spikes), {"x": spikes[None]}, [256]).error() < 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_rows_parallel_to_the_weights_do_not_overflow(pair, sign):
    """Without VNNI, sums have 16 bits. Their bound is the product of two lengths, which parallel rows reach."""
    weight = noise(256, 256)
    assert pair(lambda g, x: g.linear(x, weight), {"x": sign * weight[None]}, [256]).error() < 0.016


def test_rows_of_zeros_stay_zeros(pair):
    zeros = np.zeros((1, 3, 256), np.float32)
    result = pair(lambda g, x: g.linear(g.rms_norm(x, noise(256)), noise(256, 256)), {"x": zeros}, [3]).run()
    assert not result.any()


def attention(pair, heads, lengths, sharpness=2.0):
    rows = sum(lengths)
    feed = {
        "q": noise(1, rows, heads.queries * heads.size) * (sharpness / heads.size**0.5),
        "k": noise(1, rows, heads.keys * heads.size, seed=1) + 3,
        "v": noise(1, rows, heads.keys * heads.size, seed=2),
    }
    return pair(lambda g, q, k, v: g.attend(q, k, v, heads), feed, lengths)


@pytest.mark.parametrize("heads", [Heads(4, 4, 64), Heads(2, 1, 256, WINDOW), Heads(2, 1, 512)], ids=str)
@pytest.mark.parametrize(
    "lengths", [[1], [2, 23, 24, 25, 1], [63, 64, 65], [255, 256, 257], [3, 1300]], ids=str
)
def test_attention_matches(pair, heads, lengths):
    assert attention(pair, heads, lengths).error() < 0.08


def test_the_window_ends_exactly(pair):
    rows = 2 * WINDOW + 300
    for marked in (0, 255, 256, 700, rows - 1):
        zeros = np.zeros((1, rows, 256), np.float32)
        values = zeros.copy()
        values[0, marked] = 1
        feed = {"q": zeros, "k": zeros, "v": values}
        result = pair(lambda g, q, k, v: g.attend(q, k, v, Heads(1, 1, 256, WINDOW)), feed, [rows]).run()
        assert ((result[:, 0] > 1e-6) == (abs(np.arange(rows) - marked) <= WINDOW)).all()


def test_many_faint_keys_beside_a_strong_one_keep_their_share(pair):
    queries, keys, values = np.zeros((3, 1, 256, 256), np.float32)
    queries[..., ::64], keys[0, 0, ::64], values[0, 1:] = 1, 7, 1
    feed = {"q": queries, "k": keys, "v": values}
    assert pair(lambda g, q, k, v: g.attend(q, k, v, Heads(4, 4, 64)), feed, [256]).error() < 0.05


def test_equal_weights_on_equal_values_do_not_overflow(pair):
    zeros = np.zeros((1, 256, 256), np.float32)
    feed = {"q": zeros, "k": zeros, "v": zeros + noise(256)}
    assert pair(lambda g, q, k, v: g.attend(q, k, v, Heads(4, 4, 64)), feed, [256]).error() < 1e-3


def test_the_audio_towers_own_operations_match(pair):
    frames = noise(171, mel.BINS)
    feed = mel.feed(frames)
    feed = {"frames": feed["mel"], "valid": feed["valid"][..., None], "allowed": mel.attention_mask(192)}
    first, second = Halving(noise(128, 1, 3, 3), noise(128)), Halving(noise(32, 128, 3, 3), noise(32))

    def define(g, frames, valid, allowed):
        x = g.subsample(frames, valid, first, second)
        return g.attend_causally(g.mul(x, 1e-3), g.mul(x, -1.0), x, noise(mel.BLOCK, 8, 128), 50.0, allowed)

    assert pair(define, feed, [48]).error() < 1e-4


PARAKEET_OPERATIONS = {
    "layer_norm": lambda g, x: g.layer_norm(g.add(x, 3.0), noise(256), noise(256, seed=1)),
    "convolve": lambda g, x: g.convolve(x, noise(256, 1, 9)),
    "attend_by_distance": lambda g, x: g.attend_by_distance(
        g.mul(x, -0.03), x, g.mul(x, x), noise(2 * parakeet_graphs._OWN_DISTANCE, 256), noise(2, 2, 128) / 10
    ),
}


@pytest.mark.parametrize("rows", [1, 7, 153])
@pytest.mark.parametrize("name", PARAKEET_OPERATIONS)
def test_parakeets_own_operations_match(pair, name, rows):
    graphs = parakeet_graphs._KernelConformer, parakeet_graphs._PortableConformer
    assert pair(PARAKEET_OPERATIONS[name], {"x": noise(1, rows, 256)}, [rows], graphs=graphs).error() < 2e-4


def two_layers(pair, lengths):
    heads = Heads(2, 1, 256, WINDOW)
    shapes = {"q_proj": (512, 512), "k_proj": (256, 512), "v_proj": (256, 512), "o_proj": (512, 512)}
    shapes |= {"gate_proj": (1024, 512), "up_proj": (1024, 512), "down_proj": (512, 1024)}

    @cache
    def weight(name):
        if shape := shapes.get(name.rpartition(".")[2]):
            return noise(*shape, seed=sum(name.encode())) / 23
        return np.full(256, 0.3, np.float32) if name.endswith("_norm") else 1 + noise(512) / 10

    def define(g, x, cos, sin):
        for _ in range(2):
            x = transformer.layer(g, x, weight, heads, (cos, sin))
        return x

    angles = noise(1, sum(lengths), 128)
    return pair(
        define, {"x": noise(1, sum(lengths), 512), "cos": np.cos(angles), "sin": np.sin(angles)}, lengths
    )


BATCHES = [[17], [5, 130, 9], [40, 300, 1, 77]]


@pytest.mark.parametrize("lengths", BATCHES, ids=str)
def test_whole_layers_lose_only_their_roundings(pair, lengths):
    """A layer has six products in a row, each with both sides rounded. Independent errors add as squares."""
    layers = two_layers(pair, lengths)
    x = layers.feed["x"]
    step = abs(x).max(axis=-1, keepdims=True) / 127
    one_rounding = layers.error(layers.run_portable(x=np.rint(x / step) * step))
    assert layers.error() < (2 * 6 * 2) ** 0.5 * one_rounding
    result, expected = layers.run(), layers.run_portable()
    assert np.vdot(result, expected) / np.vdot(expected, expected) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("lengths", BATCHES, ids=str)
def test_a_result_has_the_same_bits_whatever_the_batch_and_threads(pair, lengths):
    layers = two_layers(pair, lengths)
    together = layers.run(threads=1)
    for threads in (2, 3, 8):
        np.testing.assert_array_equal(layers.run(threads), together)
    for end, length in zip(np.cumsum(lengths), lengths, strict=True):
        own = {name: layers.feed[name][:, end - length : end] for name in ("x", "cos", "sin")}
        np.testing.assert_array_equal(layers.run(bounds=[0, length], **own), together[end - length : end])


def test_an_abandoned_call_does_no_more_work(pair):
    layers, output = two_layers(pair, [200]), np.zeros((200, 512), np.float32)
    run = layers._kernels.run
    lane = Lane()

    def abandoning(program, given, *rest):
        lane.abandon()
        run(program, [*given[:-1], output], *rest)

    layers._kernels.run = abandoning
    with pytest.raises(Abandoned):
        layers.run(lane=lane)
    assert not output.any()


def test_calls_may_overlap(pair):
    layers = two_layers(pair, [30, 20])
    expected, results = layers.run(), []
    callers = [
        threading.Thread(target=lambda: results.extend(layers.run(3) for _ in range(5))) for _ in range(4)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    np.testing.assert_array_equal(results, [expected] * 20)


def test_an_input_with_too_few_rows_is_refused(pair):
    with pytest.raises(ValueError, match="x is too short"):
        pair(OPERATIONS["silu"], {"x": noise(1, 4, 512)}, [5]).run()
