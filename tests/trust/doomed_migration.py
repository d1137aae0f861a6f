"""Opens a data folder in a process that dies at a chosen moment of SQLite's work."""

import resource
import signal
import sqlite3

from index.store import Store
from tests.trust.forking import die

_INSTRUCTIONS_IN_A_TICK = 50


def open_store(pipe, data, last_moment=None, largest_file=None):
    """A moment is the start of a statement, or a tick within one. Each is sent as (verb, in a transaction).

    With `largest_file`, the system kills the process in the write that would take a file past that size.
    """
    connect, moments, statement = sqlite3.connect, 0, ""

    def watched_connection(*arguments, **options):
        sqlite3.connect = connect  # The first is the writer.
        db = connect(*arguments, **options)

        def tick():
            nonlocal moments
            pipe.send((statement.partition(" ")[0], db.in_transaction))
            if moments == last_moment:
                die()
            moments += 1

        def start(text):
            nonlocal statement
            statement = text.strip()
            tick()

        db.set_trace_callback(start)
        db.set_progress_handler(tick, _INSTRUCTIONS_IN_A_TICK)
        return db

    if largest_file:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sqlite3.connect = watched_connection
    Store(data, upkeep=False)
    die()
