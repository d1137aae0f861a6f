"""Decodes chosen frames of a video, and passes over the packets that those frames do not need.

A frame needs only the packets since the key frame before it. The frames are exactly those of a full decoding.
"""

from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from app.media.child import note_progress

# In these, each packet is one frame, and has that frame's timestamp.
_CONTAINERS, _CODECS = ("mov", "matroska"), ("h264", "hevc", "vp9", "av1")


class ListedFrame(NamedTuple):
    stamp: int
    duration: int | None
    first_packet: int  # The number of the key frame's packet, from which this frame can be decoded.
    key_stamp: int


def list_frames(source: Any, stream: Any) -> list[ListedFrame]:
    """Returns the frames in the order of showing, without decoding any. Returns none if the packets cannot be relied on."""
    if source.format.name.partition(",")[0] not in _CONTAINERS or stream.codec.canonical_name not in _CODECS:
        return []
    frames, keys = [], list[tuple[int, int]]()
    for number, packet in enumerate(source.demux(stream)):
        note_progress()
        if not packet.size:
            continue
        # Clips that were joined without encoding them again may change the decoder's settings in any packet.
        if packet.pts is None or packet.has_sidedata("new_extradata"):
            return []
        if packet.is_keyframe:
            keys.append((number, packet.pts))
        if not packet.is_discard:
            # A frame that is shown before its key frame also needs the group before.
            if not (key := next((key for key in reversed(keys) if key[1] <= packet.pts), None)):
                return []
            frames.append(ListedFrame(packet.pts, packet.duration, *key))
    return sorted(frames) if len({frame.stamp for frame in frames}) == len(frames) else []


class FramePicker:
    def __init__(self, source: Any, stream: Any, stamps: Container[int]) -> None:
        """`stamps` holds the timestamps of all frames that may be asked for."""
        self._first_packet = 0
        self._frames = self._decoded(source, stream, stamps)

    def frame(self, wanted: ListedFrame) -> Any:
        """Frames must be asked for in order. Returns None if the packets prove misleading; the picker is then of no more use."""
        import av

        self._first_packet = wanted.first_packet
        with suppress(av.FFmpegError):
            for frame in self._frames:
                if frame.pts is None or (frame.pts == wanted.key_stamp and not frame.key_frame):
                    break
                if frame.pts >= wanted.stamp:
                    return frame if frame.pts == wanted.stamp and not frame.is_corrupt else None
        return None

    def _decoded(self, source: Any, stream: Any, stamps: Container[int]) -> Iterator[Any]:
        codec, following = stream.codec_context, 0
        for number, packet in enumerate(source.demux(stream)):
            note_progress()
            if number < self._first_packet:
                continue
            if number > following:
                codec.flush_buffers()
            following = number + 1
            # In HEVC, a higher temporal layer may depend on a frame that is marked as no reference.
            if codec.name == "h264":
                codec.skip_frame = "DEFAULT" if packet.pts in stamps else "NONREF"
            yield from packet.decode()
