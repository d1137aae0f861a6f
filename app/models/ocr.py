"""Finds and reads the lines of text in a picture with RapidOCR's models, and puts the lines in reading order."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import rapidocr
from PIL import Image
from rapidocr.ch_ppocr_rec import TextRecInput
from rapidocr.utils.process_img import get_rotate_crop_image

from app.media.pixels import fitted_size
from app.models.embedder.side_models import open_session

_DETECTION_PIXELS = 1_500_000
_THUMBNAIL_PIXELS, _STRIP_HEIGHT = 120_000, 96
# A stroke's least contrast in levels of grey, and the least share of pixels that are strokes in a region of print.
_FAINTEST_STROKE, _LEAST_STROKES = 15, 0.02
_LINE_ASPECT = 1.5
_SHORTEST_SIDE, _SMALL_SIDE = 64, 500
_NEAR_SIZE = 960, 320
_LEAST_SCORE = 0.6  # A line with a lower score is dropped.
# Unless some line reaches both of these, what was found is taken for texture and not for text.
_SURE_SCORE, _SURE_CHARACTERS = 0.9, 3
_SAMPLED_LINES = 4

_COLUMN_LINES, _COLUMN_CHARACTERS = 4, 20  # Narrower columns belong to a table, and are read row by row.


class Ocr:
    def __init__(self, threads: int) -> None:
        folder = Path(rapidocr.__file__).parent / "models"
        detector, recogniser = (folder / f"PP-OCRv6_{kind}_small.onnx" for kind in ("det", "rec"))
        engine: Any = rapidocr.RapidOCR(
            params={
                "Global.log_level": "critical",
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,
                "Det.model_path": str(detector),  # With a path, it never tries a download.
                "Rec.model_path": str(recogniser),
                # The pictures are already resized, so RapidOCR must not enlarge them.
                "Det.limit_type": "max",
                "Det.limit_side_len": 1 << 16,
                "Rec.rec_batch_num": 1,  # A batch is padded to its longest line.
            }
        )
        self._detector, self._recogniser = engine._load_det_model(), engine._load_rec_model()
        self._detector.session.session = open_session(detector, threads)
        self._recogniser.session.session = open_session(recogniser, threads)

    def sees_text(self, glance: Image.Image) -> bool:
        """A quick test of whether a picture has text.

        It looks for large letters in a thumbnail, and for small letters in the strip that looks most like print.
        """
        small = glance.resize(fitted_size(glance.size, _THUMBNAIL_PIXELS), Image.Resampling.BICUBIC)
        strip = _most_like_print(glance, small.width, _STRIP_HEIGHT)
        canvas = Image.new("RGB", (small.width, small.height + (strip.height if strip else 0)))
        canvas.paste(small)
        if strip:
            canvas.paste(strip, (0, small.height))
        sides = np.linalg.norm(np.diff(self._boxes(canvas)[:, :3], axis=1), axis=2)
        return bool((sides.max(axis=1) > _LINE_ASPECT * sides.min(axis=1)).any())

    def text(self, picture: Image.Image) -> str:
        if max(picture.size) < _SMALL_SIDE:
            picture = picture.resize((2 * picture.width, 2 * picture.height), Image.Resampling.BICUBIC)
        boxes = self._boxes(picture)
        # The detector overlooks one small line in a large empty picture, so it is tried again on the likeliest region.
        if not len(boxes) and (near := _most_like_print(picture, *_NEAR_SIZE)):
            boxes = self._boxes(picture := near)
        if not len(boxes):
            return ""
        pixels = _as_bgr(picture)
        is_sideways = _is_sideways(boxes)
        crops = [get_rotate_crop_image(pixels, box.copy()) for box in boxes]
        longest = sorted(range(len(crops)), key=lambda n: -crops[n].shape[1] / crops[n].shape[0])[
            :_SAMPLED_LINES
        ]
        read = {n: self._line(crops[n]) for n in longest}
        is_upside_down = False
        if (score := np.mean([score for _, score in read.values()])) < _SURE_SCORE:
            turned = {n: self._line(np.rot90(crops[n], 2)) for n in longest}
            if is_upside_down := bool(np.mean([score for _, score in turned.values()]) > score + 0.1):
                read = turned
        lines = [
            read.get(n) or self._line(np.rot90(crop, 2 * is_upside_down)) for n, crop in enumerate(crops)
        ]
        if not any(score >= _SURE_SCORE and _is_wordy(text) for text, score in lines):
            return ""
        kept = [n for n, (text, score) in enumerate(lines) if text and score >= _LEAST_SCORE]
        quarter_turns = is_sideways + 2 * is_upside_down
        return in_reading_order(boxes[kept], [lines[n][0] for n in kept], quarter_turns)

    def _boxes(self, picture: Image.Image) -> Any:
        """Detects lines of text, and returns their boxes as [lines, corners, x and y]."""
        size = fitted_size(picture.size, _DETECTION_PIXELS)
        canvas = Image.new("RGB", (max(size[0], _SHORTEST_SIDE), max(size[1], _SHORTEST_SIDE)), "white")
        canvas.paste(picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2))
        found = self._detector(_as_bgr(canvas)).boxes
        scale = np.array(picture.size) / size
        return np.empty((0, 4, 2)) if found is None else (found * scale).astype(np.float32)

    def _line(self, crop: Any) -> tuple[str, float]:
        found = self._recogniser(TextRecInput(np.ascontiguousarray(crop)))
        return found.txts[0].strip(), float(found.scores[0])


def _most_like_print(picture: Image.Image, width: int, height: int) -> Image.Image | None:
    """Returns the region with the most thin strokes on an even background, dark or light. None if there are too few strokes."""
    grey, kernel = np.asarray(picture.convert("L")), np.ones((5, 5), np.uint8)
    strokes = np.zeros(grey.shape, np.float32)
    for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN):
        ground = cv2.morphologyEx(grey, operation, kernel)
        depth = cv2.absdiff(ground, grey)
        strokes += (depth > _FAINTEST_STROKE) & (
            cv2.morphologyEx(ground, cv2.MORPH_GRADIENT, kernel) < depth // 3
        )
    _, most, _, (x, y) = cv2.minMaxLoc(cv2.blur(strokes, (_STRIP_HEIGHT, _STRIP_HEIGHT // 2)))
    left = max(0, min(x - width // 2, picture.width - width))
    top = max(0, min(y - height // 2, picture.height - height))
    return picture.crop((left, top, left + width, top + height)) if most > _LEAST_STROKES else None


def _as_bgr(picture: Image.Image) -> Any:
    return np.ascontiguousarray(np.asarray(picture)[:, :, ::-1])


def _is_wordy(text: str) -> bool:
    """Whether a line has enough letters or digits to be text. A Chinese character counts for more than a letter."""
    return (
        sum(1 + (character > "\u3000") / 2 for character in text if character.isalnum()) >= _SURE_CHARACTERS
    )


class _Line(NamedTuple):
    left: float
    right: float
    middle: float
    height: float
    text: str


def _sides(boxes: Any) -> tuple[Any, Any]:
    """Each box's top edge, and its left edge."""
    return boxes[:, 1] - boxes[:, 0], boxes[:, 3] - boxes[:, 0]


def _is_sideways(boxes: Any) -> bool:
    across, down = (np.linalg.norm(side, axis=1).sum() for side in _sides(boxes))
    return bool(down > 1.5 * across)


def in_reading_order(boxes: Any, texts: list[str], quarter_turns: int) -> str:
    """Joins the lines in reading order. `quarter_turns` is how many anticlockwise turns make the picture upright."""
    along = _sides(boxes)[quarter_turns % 2].sum(axis=0) * (-1 if quarter_turns > 1 else 1)
    along /= np.linalg.norm(along) or 1
    xs, ys = boxes @ along, boxes @ np.array([-along[1], along[0]])
    measures = zip(xs.min(axis=1), xs.max(axis=1), ys.mean(axis=1), np.ptp(ys, axis=1), texts, strict=True)
    lines = sorted(map(_Line._make, measures), key=lambda line: line.middle)
    return "\n".join(row for column in _columns(lines) for row in _rows(column))


def _columns(lines: list[_Line]) -> list[list[_Line]]:
    """Splits the lines into columns. A line that crosses the gutter, as a heading does, ends the columns above it."""
    long = [line for line in lines if len(line.text) >= _COLUMN_CHARACTERS]
    for gutter in sorted({line.left - line.height / 2 for line in long}):
        sides = (
            sum(line.right < gutter + line.height for line in long),
            sum(line.left > gutter for line in long),
        )
        if min(sides) >= _COLUMN_LINES and sum(sides) >= 0.75 * len(long) and max(sides) < len(long):
            break
    else:
        return [lines]
    columns: list[list[_Line]] = []
    left: list[_Line] = []
    right: list[_Line] = []
    for line in lines:
        if line.left > gutter or line.right < gutter + line.height:
            (right if line.left > gutter else left).append(line)
        else:
            columns += [left, *_columns(right), [line]]
            left, right = [], []
    return [*columns, left, *_columns(right)]


def _rows(lines: list[_Line]) -> list[str]:
    rows: list[list[_Line]] = []
    for line in lines:
        if rows and line.middle - rows[-1][0].middle < min(line.height, rows[-1][0].height) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [" ".join(line.text for line in sorted(row)) for row in rows]
