"""A file system small enough to fill. Mounting one takes root, on Linux."""

import errno
import shutil
import subprocess
from contextlib import contextmanager


class SmallDisk:
    def __init__(self, folder):
        self.folder = folder
        self._filler = folder / "filler"

    @property
    def free(self):
        return shutil.disk_usage(self.folder).free

    def fill(self):
        """To the last byte."""
        with self._filler.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def make_room(self):
        self._filler.unlink()


@contextmanager
def small_disk(folder, megabytes):
    """None where it cannot be mounted."""
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        yield None
        return
    try:
        yield SmallDisk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
