"""A cache of recently used values that threads can share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    def __init__(self, capacity: int, size_of: Callable[[Value], int] = lambda _: 1) -> None:
        """Once the values' sizes add up to more than `capacity`, the least recently used values are dropped."""
        self.capacity, self.size = capacity, 0
        self._size_of = size_of
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, name: Hashable) -> Value | None:
        with self._lock:
            if (value := self._values.get(name)) is not None:
                self._values.move_to_end(name)
            return value

    def put(self, name: Hashable, value: Value) -> Value:
        with self._lock:
            if (old := self._values.pop(name, None)) is not None:
                self.size -= self._size_of(old)
            self._values[name] = value
            self.size += self._size_of(value)
            while self.size > self.capacity:
                self.size -= self._size_of(self._values.popitem(last=False)[1])
        return value

    def made(self, name: Hashable, make: Callable[[], Value]) -> Value:
        """Returns the value, which `make` gives if the cache lacks it. Two threads may both make it."""
        value = self.get(name)
        return self.put(name, make()) if value is None else value
