"""Finds the lines of text in a picture, and has them read."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np
from PIL import Image
from rapidocr.ch_ppocr_det.utils import DBPostProcess
from rapidocr.utils.process_img import get_rotate_crop_image

from app.media.pixels import fitted_size
from app.models.ocr import sessions
from app.models.ocr.lines import Line, LineRecogniser
from app.models.ocr.other_scripts import OtherScripts, doubtful_lines
from app.models.ocr.reading_order import in_reading_order, is_sideways
from app.models.ocr.tesseract import PlacedLine, Reading, Tesseract

_DETECTION_PIXELS = 1_500_000
_SIDE_STEP = 32  # The detector's input has sides that are multiples of this.
_BOX_GROWTH = 1.6  # The detector marks only the middle of a line.
_THUMBNAIL_PIXELS, _STRIP_HEIGHT = 120_000, 96
# A stroke's least contrast in levels of grey, and the least share of pixels that are strokes in a region of print.
_FAINTEST_STROKE, _LEAST_STROKES = 15, 0.02
_LINE_ASPECT = 1.5
# The detector is unsure of many lines of Thai. So in a picture with another script, long boxes with a low score count too.
_CLEAR_BOX, _FAINT_BOX, _FAINT_ASPECT = 0.5, 0.15, 4
_SHORTEST_SIDE, _SMALL_SIDE = 64, 500
_NEAR_SIZE = 960, 320
_LEAST_SCORE = 0.6  # A line with a lower score is dropped.
# Unless some line reaches both of these, what was found is taken for texture and not for text.
_SURE_SCORE, _SURE_CHARACTERS = 0.9, 3
_SAMPLED_LINES, _MOST_UNREAD = 4, 0.3


class Ocr:
    def __init__(self, threads: int) -> None:
        self._detector = sessions.detector(threads)
        self._recogniser = LineRecogniser(sessions.recogniser(), sessions.quick_recogniser())
        # A line is too little work to share out, so each thread reads lines of its own.
        self._threads = ThreadPoolExecutor(threads)
        self._to_boxes = DBPostProcess(box_thresh=_FAINT_BOX, unclip_ratio=_BOX_GROWTH, use_dilation=True)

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
        return bool((_aspects(self._boxes(canvas)[0]) > _LINE_ASPECT).any())

    def text(self, picture: Image.Image, tesseract: Tesseract) -> Reading:
        if max(picture.size) < _SMALL_SIDE:
            picture = picture.resize((2 * picture.width, 2 * picture.height), Image.Resampling.BICUBIC)
        boxes, faint = self._boxes(whole := picture)
        # The detector overlooks one small line in a large empty picture, so it is tried again on the likeliest region.
        if not len(boxes) and (near := _most_like_print(picture, *_NEAR_SIZE)):
            boxes, faint = self._boxes(picture := near)
        if not len(boxes):
            return Reading("")
        pixels, clear = _as_bgr(picture), len(boxes)
        lines, is_upside_down = self._lines([get_rotate_crop_image(pixels, box.copy()) for box in boxes])
        if doubtful_lines(lines):
            boxes = np.concatenate([boxes, faint])
            lines += [
                Line(np.rot90(get_rotate_crop_image(pixels, box.copy()), 2 * is_upside_down), [])
                for box in faint
            ]
        others = OtherScripts(self._recogniser, tesseract, lines)
        others.read()
        own = {
            n: line
            for n, line in enumerate(others.lines[:clear])
            if n not in others.foreign and line.score >= _LEAST_SCORE
        }
        if not others.texts and not any(
            line.score >= _SURE_SCORE and _is_wordy(line.text) for line in own.values()
        ):
            return Reading("", others.obstacle)
        texts = {n: line.text for n, line in own.items()} | others.texts
        quarter_turns = is_sideways(boxes) + 2 * (is_upside_down != others.is_upside_down)
        text = in_reading_order(
            boxes[list(texts)], list(texts.values()), quarter_turns, is_right_to_left=others.is_right_to_left
        )
        corners, direction = boxes / picture.size, (quarter_turns + 2 * others.is_right_to_left) % 4
        placed = (
            PlacedLine(
                own_text, (*corners[n].min(axis=0).tolist(), *corners[n].max(axis=0).tolist()), direction
            )
            for n, own_text in texts.items()
        )
        return Reading(text, others.obstacle, tuple(placed) if picture is whole else ())

    def _lines(self, crops: list[Any]) -> tuple[list[Line], bool]:
        """Reads each crop, and also returns whether they had to be turned over."""
        longest = sorted(range(len(crops)), key=lambda n: -crops[n].shape[1] / crops[n].shape[0])[
            :_SAMPLED_LINES
        ]

        def lines_of(numbers: list[int], is_turned: bool) -> dict[int, Line]:
            turned = (np.rot90(crops[n], 2 * is_turned) for n in numbers)
            return dict(zip(numbers, self._threads.map(self._recogniser.line, turned), strict=True))

        read = lines_of(longest, False)
        is_upside_down = False
        if (score := np.mean([line.score for line in read.values()])) < _SURE_SCORE:
            turned = lines_of(longest, True)
            # In a script that PP-OCR cannot read, either way up may score better by chance.
            is_legible = np.mean([line.unread_share for line in turned.values()]) < _MOST_UNREAD
            if is_upside_down := bool(
                is_legible and np.mean([line.score for line in turned.values()]) > score + 0.1
            ):
                read = turned
        read |= lines_of([n for n in range(len(crops)) if n not in read], is_upside_down)
        return [read[n] for n in range(len(crops))], is_upside_down

    def _boxes(self, picture: Image.Image) -> tuple[Any, Any]:
        """Detects lines of text. Returns the clear and the faint lines' boxes, each as [lines, corners, x and y]."""
        size = fitted_size(picture.size, _DETECTION_PIXELS)
        canvas = Image.new("RGB", (max(size[0], _SHORTEST_SIDE), max(size[1], _SHORTEST_SIDE)), "white")
        canvas.paste(picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2))
        width, height = (round(side / _SIDE_STEP) * _SIDE_STEP for side in canvas.size)
        pixels = cv2.dnn.blobFromImage(
            np.asarray(canvas), 1 / 127.5, (width, height), (127.5,) * 3, swapRB=True
        )
        found, scores = self._to_boxes(
            self._detector.run(None, {"x": pixels})[0], (canvas.height, canvas.width)
        )
        boxes = (np.reshape(found, (-1, 4, 2)) * (np.array(picture.size) / size)).astype(np.float32)
        is_clear = np.array(scores) >= _CLEAR_BOX
        return boxes[is_clear], boxes[~is_clear & (_aspects(boxes) > _FAINT_ASPECT)]


def _aspects(boxes: Any) -> Any:
    sides = np.linalg.norm(np.diff(boxes[:, :3], axis=1), axis=2)
    return sides.max(axis=1) / np.maximum(sides.min(axis=1), 1)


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
