"""The command line with the fake model, which kills itself at a chosen step of its work on files.

A timer seldom lands inside a graph's save. DOOM is FOLDER:N, for the Nth rename or removal under that folder.
"""

import os
import signal
import sys

from tests.fake_crossfind import run

if __name__ == "__main__":
    folder, steps = os.environ["DOOM"].split(":")
    left = int(steps)

    def count(event, arguments):
        global left
        if event in ("os.rename", "os.remove") and f"/{folder}/" in str(arguments) and not (left := left - 1):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
    run()
