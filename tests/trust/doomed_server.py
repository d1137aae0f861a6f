"""A server process with the fake model, which on request kills itself at a moment that a timer would seldom hit."""

import sys
from functools import partial

from index.queue import jobs, shadow_collection, work_queue
from tests.servers import Client, ThreadServer
from tests.trust.forking import die, fork


def open_work(db):
    """The states that the open jobs are in, of those that a kill is meant to catch."""
    waiting, states = {each.requester.job for each in work_queue.queues(db)}, set()
    for job in jobs.open_jobs(db):
        if job.done and job.key in waiting:
            states.add("an add job half done" if job.kind == "add" else "a reindex half done")
        elif job.done and job.kind == "reindex":
            states.add("a reindex ready to switch")
    return states


class DoomedServer(Client):
    def __init__(self, data):
        self.process, self._pipe = fork(_serve, data)
        super().__init__(self._pipe.recv())

    def doom(self, aim, count):
        """It is to die at the `count`th event of that kind."""
        self._pipe.send((aim, count))
        self._pipe.recv()

    def kill(self):
        self.process.kill()
        self.process.join()
        self._pipe.close()
        self.close()


def _serve(pipe, data):
    server = ThreadServer(data)
    pipe.send(server.url)
    aim, count = pipe.recv()
    doom = _Doom(server.store, count)
    {
        "graphs": lambda: doom.at_file_change("graphs"),
        "media": lambda: doom.at_file_change("media"),
        "add job": lambda: doom.at_statement_during("an add job half done"),
        "reindex": lambda: doom.at_statement_during("a reindex half done"),
        "switch": doom.in_switch,
        "after a switch": doom.after_switch,
        "a random time": lambda: None,
    }[aim]()
    pipe.send("ready")
    pipe.recv()  # Ends only if the test has.


class _Doom:
    def __init__(self, store, count):
        self._store, self._left = store, count

    def _is_due(self):
        self._left -= 1
        return self._left <= 0

    def at_file_change(self, folder):
        def watch(event, arguments):
            if event in ("os.rename", "os.remove") and f"/{folder}/" in str(arguments) and self._is_due():
                die()

        sys.addaudithook(watch)

    def at_statement_during(self, state):
        """In one of the transactions that begin while a job is in that state."""
        is_counting = False

        def watch(statement):
            nonlocal is_counting
            if statement.startswith("BEGIN"):
                with self._store.database.read() as db:
                    is_counting = state in open_work(db)
            if is_counting and self._is_due():
                die()

        with self._store.database.write() as db:
            db.set_trace_callback(watch)

    def in_switch(self):
        """At the COMMIT that follows it, at the latest."""
        last, has_returned = None, False

        def watch(statement):
            nonlocal last
            # Triggers and the keyword index report themselves for every row.
            if statement != last and not statement.startswith("--"):
                last = statement
                if self._is_due() or (has_returned and statement == "COMMIT"):
                    die()

        def watched(switch, change, *arguments):
            nonlocal has_returned
            change.db.set_trace_callback(watch)
            switch(change, *arguments)
            has_returned = True

        shadow_collection._switch = partial(watched, shadow_collection._switch)

    def after_switch(self):
        """Between its commit and the clearing away of the old graphs."""

        def watched(switch, *arguments):
            switch(*arguments)
            self._store.on_change = die

        shadow_collection._switch = partial(watched, shadow_collection._switch)
