"""OCR and speech engines that run on the replicas of a Ray Serve cluster. Files are still decoded on the front node."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from app.models.embedder.interface import Abandoned, Embedder, Lane
from app.models.embedder.options import ModelOptions, SpeechOptions
from app.models.ocr.local import LocalOcr
from app.models.speech.local import LocalSpeech
from app.runtime.shifts import Shift, current_shift

if TYPE_CHECKING:
    from PIL import Image

    from app.models.embedder.cluster.front import ClusterEmbedder
    from app.models.ocr.tesseract import Reading
    from app.models.speech.stretches import Stretch
    from index.records.types import TimedText

# Returns the embedder that --ray-address gave, or None while the cluster is still starting.
FindCluster = Callable[[], Embedder | None]

# One piece of work runs at each replica while the next is decoded and sent.
_WORKERS_A_REPLICA = 2


class _ClusterEngine:
    def __init__(self, find_cluster: FindCluster, open_local: Callable[[ModelOptions], object]) -> None:
        self._find_cluster = cast("Callable[[], ClusterEmbedder | None]", find_cluster)
        self._open_local = open_local
        self._lifetime = Shift()

    @property
    def workers(self) -> int:
        return _WORKERS_A_REPLICA * cluster.replicas if (cluster := self._find_cluster()) else 1

    def close(self) -> None:
        self._lifetime.end()

    def _call(self, method: str, *arguments: object) -> Any:
        cluster, lane, shift = self._find_cluster(), Lane(), current_shift()
        assert cluster, "Background work starts only once the model has loaded."
        try:
            with shift.on_end(lane.abandon), self._lifetime.on_end(lane.abandon):
                return cluster.recognise(type(self).__name__, self._open_local, method, arguments, lane)
        except Abandoned:
            shift.check()
            raise ChildProcessError("The server is stopping.") from None


def _local_ocr(options: ModelOptions) -> LocalOcr:
    return LocalOcr(options.threads)


class ClusterOcr(_ClusterEngine):
    def __init__(self, find_cluster: FindCluster) -> None:
        super().__init__(find_cluster, _local_ocr)

    def sees_text(self, glance: Image.Image) -> bool:
        return bool(self._call("sees_text", glance))

    def text(self, picture: Image.Image) -> Reading:
        reading: Reading = self._call("text", picture)
        return reading

    def lack(self) -> str:
        return str(self._call("lack"))


class ClusterSpeech(_ClusterEngine):
    longest_seconds = LocalSpeech.longest_seconds

    def __init__(self, find_cluster: FindCluster, speech: SpeechOptions) -> None:
        super().__init__(find_cluster, partial(LocalSpeech, speech))

    def transcribe(self, stretch: Stretch, language: str | None) -> list[TimedText]:
        return list(self._call("transcribe", stretch, language))
