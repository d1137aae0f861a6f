"""Finds the Tesseract program and its languages, and runs it. The server imports this, so it loads no model."""

import io
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from index.records.types import AWAITS_INSTALL

# Each script's languages. The first is the one with which the script is recognised.
LANGUAGES = {
    "Cyrillic": ("rus", "ukr", "bul", "srp", "bel", "mkd", "kaz"),
    "Arabic": ("ara", "fas", "urd"),
    "Hebrew": ("heb",),
    "Hangul": ("kor",),
    "Thai": ("tha",),
    "Devanagari": ("hin", "mar", "nep"),
    "Greek": ("ell",),
    "Vietnamese": ("vie",),
}
_LISTING_SECONDS, _READING_SECONDS = (
    60,
    3600,
)  # Reading has the lowest priority, so it may wait long for a core.
_TSV_COLUMNS, _WORD_LEVEL = 12, "5"


class PlacedLine(NamedTuple):
    text: str
    box: tuple[float, ...]  # Left, top, right and bottom, as fractions of the picture.
    quarter_turns: int  # The direction of reading: 0 is rightwards, 1 downwards, 2 leftwards and 3 upwards.


class Reading(NamedTuple):
    text: str
    obstacle: str = ""  # Why some lines were left unread, as a message for the user.
    lines: tuple[PlacedLine, ...] = ()


class TesseractFailed(Exception):
    pass


class Word(NamedTuple):
    text: str
    confidence: float  # From 0 to 100.
    left: float
    right: float
    is_joined: bool = (
        False  # Whether it follows the word before with no space, as Thai's and Korean's pieces do.
    )

    @property
    def width(self) -> float:
        return self.right - self.left


class Tesseract(NamedTuple):
    """What is installed. With no program, there are no languages."""

    program: str = ""
    folder: str = ""  # The server's TESSDATA_PREFIX, which a child process does not inherit.
    languages: frozenset[str] = frozenset()

    @property
    def missing(self) -> list[str]:
        return [each for own in LANGUAGES.values() for each in own if each not in self.languages]

    @property
    def install_command(self) -> str:
        packages = ["tesseract-ocr"] * (not self.program) + [f"tesseract-ocr-{each}" for each in self.missing]
        return f"sudo apt install {' '.join(packages)}"

    @property
    def lack(self) -> str:
        """The message for a picture that needs more than is installed. It changes whenever a language is installed."""
        return (
            f"{AWAITS_INSTALL} They will be read once you have run: {self.install_command}"
            if self.missing
            else ""
        )

    def read(self, lines: Sequence[Image.Image], language: str, *, is_raw: bool = False) -> list[list[Word]]:
        """Returns the words of each picture, which must show one line of dark text.

        With `is_raw`, Tesseract takes the whole picture for the line, instead of looking for the line in it.
        """
        if not lines:
            return []
        tiff = io.BytesIO()
        lines[0].save(tiff, "TIFF", save_all=True, append_images=lines[1:])
        settings = ("tessedit_create_tsv=1", "tessedit_create_txt=1", "tessedit_do_invert=0")
        command = [self.program, "-", "-", "-l", language]
        command += ["--psm", "13" if is_raw else "7", *(each for one in settings for each in ("-c", one))]
        # Tesseract's threads spin while they wait, which only slows it down.
        environment = (
            os.environ | {"OMP_THREAD_LIMIT": "1"} | ({"TESSDATA_PREFIX": self.folder} if self.folder else {})
        )
        try:
            done = subprocess.run(
                command, input=tiff.getvalue(), capture_output=True, env=environment, timeout=_READING_SECONDS
            )
        except (FileNotFoundError, PermissionError, subprocess.TimeoutExpired) as error:
            raise TesseractFailed(str(error)) from error
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[-200:]
            raise TesseractFailed(f"With {language}, it ended with status {done.returncode}: {said}")
        return _parsed(done.stdout.decode(errors="replace"), len(lines))


def _parsed(output: str, count: int) -> list[list[Word]]:
    """Each page comes as a table of words and then as plain text. Only the text shows which words have a space between them."""
    pages: list[list[Word]] = [[] for _ in range(count)]
    words: list[Word] = []
    for row in re.sub("[\f\u200e\u200f]", "", output).split("\n"):
        cells = row.split("\t")
        if len(cells) != _TSV_COLUMNS:
            end = 0
            for number, word in enumerate(words):
                if (start := row.find(word.text, end)) >= 0:
                    words[number] = word._replace(is_joined=0 < end == start)
                    end = start + len(word.text)
        elif cells[1].isdigit():
            words = pages[int(cells[1]) - 1]
            if cells[0] == _WORD_LEVEL and (text := cells[11].strip()):
                words.append(Word(text, float(cells[10]), int(cells[6]), int(cells[6]) + int(cells[8])))
    return pages


def installed() -> Tesseract:
    """Asks the program on the PATH for its languages. A program that does not answer counts as absent."""
    if not (program := shutil.which("tesseract")):
        return Tesseract()
    try:
        done = subprocess.run([program, "--list-langs"], capture_output=True, timeout=_LISTING_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return Tesseract()
    _, *languages = os.fsdecode(done.stdout).split("\n")
    return Tesseract(program, os.environ.get("TESSDATA_PREFIX", ""), frozenset(languages))
