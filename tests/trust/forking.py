"""Processes that start in milliseconds, as copies of one that has done the imports."""

import multiprocessing
import os
import signal

_CONTEXT = multiprocessing.get_context("forkserver")
# The last is imported only once a server starts, and takes much of its starting time.
_CONTEXT.set_forkserver_preload(["tests.trust.doomed_server", "tests.trust.doomed_migration", "httpcore"])


def fork(function, *arguments):
    """The process, and a pipe whose other end is the function's first argument."""
    ours, theirs = _CONTEXT.Pipe()
    process = _CONTEXT.Process(target=function, args=(theirs, *arguments))
    process.start()
    theirs.close()
    return process, ours


def die():
    os.kill(os.getpid(), signal.SIGKILL)
