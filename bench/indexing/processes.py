"""Samples the CPU time and the memory of a server and its child processes."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

SERVER, READERS, OCR, SPEECH, RERANKER = ROLES = (
    "the server",
    "reading and decoding",
    "OCR",
    "speech",
    "the reranker",
)
# All children have the same command line, so each is known by a file that it has mapped.
_MAPPED = {"/cv2/": OCR, "/rerank/": RERANKER, "/speech/": SPEECH}
_SECONDS_BETWEEN_SAMPLES = 0.2


class Usage:
    def __init__(self, pid: int, *, with_memory: bool) -> None:
        """Reading PSS takes the kernel some time, so a timed run does without `with_memory`."""
        self._main, self._with_memory = psutil.Process(pid), with_memory
        self._roles = {pid: SERVER}
        self._cpu: dict[int, float] = {}
        self._rss_at_peak: dict[int, int] = {}
        self.peak_rss = self.peak_pss = 0  # RSS counts a shared page in each process, and PSS once.
        self.peak_anonymous = 0  # Without mapped files, which the system can drop when memory is short.
        self._sample()
        self._cpu_before = dict(self._cpu)

    @contextmanager
    def sampled(self) -> Iterator["Usage"]:
        def keep_sampling() -> None:
            while not done.wait(_SECONDS_BETWEEN_SAMPLES):
                self._sample()

        done, thread = threading.Event(), threading.Thread(target=keep_sampling)
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()
        self._sample()

    def cpu_seconds(self) -> Counter[str]:
        return self._by_role({pid: cpu - self._cpu_before.get(pid, 0) for pid, cpu in self._cpu.items()})

    def rss_at_peak(self) -> Counter[str]:
        return self._by_role(dict(self._rss_at_peak))

    def _by_role(self, values: dict[int, float]) -> Counter[str]:
        sums = Counter[str]()
        for pid, value in values.items():
            sums += Counter({self._roles.get(pid, READERS): value})
        return sums

    def _sample(self) -> None:
        rss, pss, anonymous = {}, 0, 0
        for process in (self._main, *self._main.children(recursive=True)):
            with suppress(psutil.Error, OSError):
                pid, cpu = process.pid, sum(process.cpu_times()[:2])
                if pid not in self._roles and cpu != self._cpu.get(pid):
                    mapped = Path(f"/proc/{pid}/maps").read_text(errors="replace")
                    if role := next((role for part, role in _MAPPED.items() if part in mapped), None):
                        self._roles[pid] = role
                self._cpu[pid] = cpu
                if self._with_memory:
                    memory = process.memory_full_info()
                    rss[pid], pss = memory.rss, pss + memory.pss
                    anonymous += memory.rss - memory.shared
        if sum(rss.values()) > self.peak_rss:
            self.peak_rss, self._rss_at_peak = sum(rss.values()), rss
        self.peak_pss = max(self.peak_pss, pss)
        self.peak_anonymous = max(self.peak_anonymous, anonymous)
