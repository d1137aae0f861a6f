"""The abstract operations that the towers are written in. Each subclass implements them for one way of running."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from index.vectors import Floats

Tensor = str  # The name of a value in the graph.
Operand = Tensor | NDArray[Any] | float
Shape = Sequence[int | str]


@dataclass(frozen=True)
class Heads:
    queries: int
    keys: int
    size: int
    window: int | None = None  # How many tokens a token attends to on each side.


class Halving(NamedTuple):
    """A convolution with a stride of 2, then a layer norm over its channels, and a ReLU."""

    kernel: Floats  # [channels out, channels in, 3, 3]
    norm: Floats


class Graph(ABC):
    """Activations are [1, tokens, width] unless a comment says otherwise."""

    # Set while building the layers that lose too much accuracy with one int8 scale for a whole token.
    delicate = False
    most_delicate = False  # Set in the text tower's first layer, whose errors every later layer enlarges.

    @abstractmethod
    def input(self, name: str, shape: Shape) -> Tensor: ...

    @abstractmethod
    def save(self, name: str, value: Tensor, shape: Shape) -> None:
        """Writes the graph, with `value` as its one output."""

    @abstractmethod
    def add(self, left: Tensor, right: Operand) -> Tensor: ...

    @abstractmethod
    def mul(self, left: Tensor, right: Operand) -> Tensor: ...

    @abstractmethod
    def clip(self, x: Tensor, low: Floats, high: Floats) -> Tensor: ...

    @abstractmethod
    def sigmoid(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def silu(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def gelu(self, x: Tensor) -> Tensor:
        """The tanh approximation."""

    @abstractmethod
    def linear(self, x: Tensor, weight: Floats, *, normed: bool = False) -> Tensor:
        """`weight` is [outputs, inputs].

        `normed` says that a norm follows, so each token's output need only be right up to a scale.
        """

    @abstractmethod
    def precise_linear(self, x: Tensor, weight: Floats) -> Tensor:
        """A linear layer with less rounding error, for the ends of a tower, where no other layer averages the error out."""

    @abstractmethod
    def rms_norm(self, x: Tensor, weight: Floats) -> Tensor: ...

    @abstractmethod
    def head_norm(self, x: Tensor, weight: Floats, heads: int) -> Tensor:
        """An RMS norm of each head."""

    @abstractmethod
    def rotate(self, x: Tensor, cos: Tensor, sin: Tensor, heads: int, size: int) -> Tensor:
        """RoPE. `cos` and `sin` are [1, tokens, size / 2]."""

    @abstractmethod
    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, heads: Heads) -> Tensor:
        """Bidirectional attention with a scale of 1."""

    @abstractmethod
    def pool(self, x: Tensor, count: int, width: int, scale: float) -> Tensor:
        """Sums each group of `count` neighbouring tokens, and multiplies by `scale`."""

    @abstractmethod
    def subsample(self, mel: Tensor, valid: Tensor, first: Halving, second: Halving) -> Tensor:
        """Makes one token, as [bins, channels], from every four frames. `valid` multiplies the first halving's rows."""

    @abstractmethod
    def convolve_causally(self, x: Tensor, kernel: Floats) -> Tensor:
        """A depthwise convolution over each token and the tokens before it. `kernel` is [width, 1, reach]."""

    @abstractmethod
    def attend_causally(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        distance_keys: Floats,
        cap: float,
        allowed: Operand,
    ) -> Tensor:
        """Attention to a token and the few before it, with scores of `cap * tanh(query @ key)`.

        `distance_keys`, [distance, heads, size], is added to the keys. `allowed` is `mel.attention_mask`, for
        a graph that works in blocks.
        """
