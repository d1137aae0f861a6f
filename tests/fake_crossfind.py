"""The real command line with the fake model: `python -m tests.fake_crossfind serve ...`."""

from app.cli.main import main
from app.models import recogniser
from app.models.embedder import loader
from tests.fakes import FakeEmbedder, FakeRecogniser


def run():
    loader.load_embedder = lambda options: FakeEmbedder()
    recogniser.open_recogniser = lambda *_: FakeRecogniser()
    main()


if __name__ == "__main__":
    run()
