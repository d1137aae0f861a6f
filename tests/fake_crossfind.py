"""The real command line with the fake model: `python -m tests.fake_crossfind serve ...`."""

from app.annotate import recogniser
from app.cli.main import main
from app.embed import loader
from tests.fakes import FakeEmbedder, FakeRecogniser


def run():
    loader.load_embedder = lambda options: FakeEmbedder()
    recogniser.open_recogniser = lambda *_: FakeRecogniser()
    main()


if __name__ == "__main__":
    run()
