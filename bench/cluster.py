"""Times a stream on one and on four Ray replicas, over HTTP. Needs the extra `ray`.

This is a simulation: the servers and Ray are real, but each card only sleeps for its published times.
"""

import argparse
import json
from pathlib import Path

from app.models.embedder.card.survey import described_machine
from bench.card_bundle import simulated_bundle
from bench.server import Client, serving
from bench.table import markdown, timed


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.cluster", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="see docs/figures.md")
    data = parser.parse_args().data
    texts = (
        json.loads(line)["text"] for line in (data / "cranfield" / "corpus.jsonl").read_bytes().splitlines()
    )
    streams = {
        "Abstracts": [text for text in dict.fromkeys(texts) if 0 < len(text) <= 3000][:616],
        "Images": [{"image": path.read_bytes()} for path in sorted(data.glob("photos/*.jpg"))[:64]],
    }
    rates: dict[str, list[float]] = {name: [] for name in streams}
    with simulated_bundle() as bundle:
        for replicas in (1, 4):
            with serving(
                "--ray-address", "local", "--replicas", str(replicas), "--assets", str(bundle)
            ) as server:
                client = Client(server.port)
                for name, inputs in streams.items():
                    warm_up, rest = inputs[: 4 * replicas], inputs[16:][: (len(inputs) - 16) * replicas // 4]
                    client.call("/v1/embeddings", {"input": warm_up})
                    rates[name].append(
                        len(rest)
                        / timed(client.call, "/v1/embeddings", {"input": rest, "encoding_format": "base64"})
                    )
    print(
        f"{described_machine()}.\nA simulation: the cards sleep for their published times, all on this machine.\n"
    )
    rows = [[name, f"{one:.2f}", f"{four:.2f}", f"{four / one:.2f}x"] for name, (one, four) in rates.items()]
    print(markdown(["Inputs a second", "One replica", "Four replicas", "Ratio"], rows))


if __name__ == "__main__":
    main()
