"""A server process with the fake model that some inputs kill, as the system does when memory runs out."""

from app.ingest.annotator import Annotator
from app.ingest.read import ItemReader
from tests.app.sync.watching import rested
from tests.fakes import FakeEmbedder
from tests.hurried_crossfind import hurry_watchers
from tests.servers import ThreadServer
from tests.trust.forking import die, fork


def survives(data, stage, **settings):
    """Whether a server got through all of the work in the collection `c`. The files named poison.* kill it."""
    process, pipe = fork(_serve, data, stage, settings)
    process.join(300)
    pipe.close()
    assert process.exitcode in (0, -9)
    return process.exitcode == 0


def _dying(function, is_poison):
    def call(*arguments, **options):
        if is_poison(*arguments):
            die()
        return function(*arguments, **options)

    return call


def _is_poison(item):
    return (item.origin.filename or "").startswith("poison.")


def _serve(_, data, stage, settings):
    if stage == "read":
        ItemReader.read = _dying(ItemReader.read, lambda _, item, *__: _is_poison(item))
    elif stage == "embed":
        FakeEmbedder.prepare = _dying(FakeEmbedder.prepare, lambda _, sent: sent.segments == ("poison",))
    else:
        Annotator._findings = _dying(Annotator._findings, lambda *given: _is_poison(given[3]))
    hurry_watchers()
    server = ThreadServer(data, **settings)
    rested(server)
    server.stop()
