"""The real command line with the fake model: `python -m tests.fake_crossfind serve ...`."""

import sys

from app.cli.main import main

# The other commands load no model, and importing the fakes would only slow their start.
_WITH_A_MODEL = {"serve", "grpc", "bench", "doctor", "models"}


def run():
    if _WITH_A_MODEL.intersection(sys.argv[1:2]):
        from app.models import recogniser
        from app.models.embedder import loader
        from tests.fakes import FakeEmbedder, FakeRecogniser

        loader.load_embedder = lambda options: FakeEmbedder()
        recogniser.open_recogniser = lambda *_: FakeRecogniser()
    main()


if __name__ == "__main__":
    run()
