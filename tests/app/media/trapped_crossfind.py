"""The command line with the fake model, in a process that notes each use of a decoder, and refuses it."""

import bz2
import gzip
import lzma
import sys
import tarfile
import zipfile

from PIL import Image

from tests import fake_crossfind

MARK = "A decoder was used in the server"
_LIBRARIES = (
    *("av", "soundfile", "pi_heif", "rawpy", "pypdfium2", "cv2"),
    *("lxml", "python_calamine", "anydoc", "olefile", "compressed_rtf"),
)


def _refuse(*arguments, **_):
    print(f"{MARK}: {arguments!r:.200}", file=sys.stderr, flush=True)
    raise AssertionError(MARK)


def _open_zip(self, file, *arguments, original=zipfile.ZipFile.__init__, **options):
    """Python itself looks for packages in the ZIP files on its path."""
    if file not in sys.path:
        _refuse(file)
    original(self, file, *arguments, **options)


class _Finder:
    @staticmethod
    def find_spec(name, *_):
        if name in _LIBRARIES:
            _refuse(name)


if __name__ == "__main__":
    assert not set(_LIBRARIES) & set(sys.modules)
    sys.meta_path.insert(0, _Finder)
    Image.open = gzip.open = bz2.open = lzma.open = _refuse
    zipfile.ZipFile.__init__, tarfile.TarFile.__init__ = _open_zip, _refuse
    fake_crossfind.run()
