"""Measures search in source code, with CoSQA's web queries and Python functions."""

import json
from statistics import mean

from bench.quality.trials import Options, fill
from bench.server import Client
from bench.table import markdown

_FUNCTIONS_IN_A_FILE, _BETWEEN = 25, "\n\n\n"


def code(client: Client, options: Options) -> str:
    """The functions are joined into files, as in a project. A passage is right if it has the function's first line.

    The same files with the suffix .txt are split as prose. Those passages hold several functions, so one is right more easily.
    """
    rows = json.loads((options.data / "cosqa" / "cosqa-retrieval-test-500.json").read_bytes())
    functions = list(dict.fromkeys(row["code"].strip() for row in rows))
    files = [
        _BETWEEN.join(functions[at : at + _FUNCTIONS_IN_A_FILE])
        for at in range(0, len(functions), _FUNCTIONS_IN_A_FILE)
    ]
    names = {function: function.partition("(")[0].split()[-1] for function in functions}
    distinctive = [
        each for each, name in names.items() if "_" in name and list(names.values()).count(name) == 1
    ]
    trials = (
        [(row["doc"], row["code"].strip()) for row in rows],
        [(names[each], each) for each in distinctive],
    )
    table = []
    for label, suffix in (("As code", "py"), ("As prose", "txt")):
        fill(
            client,
            suffix,
            [
                {"id": str(n), "file": text.encode(), "filename": f"{n}.{suffix}"}
                for n, text in enumerate(files)
            ],
        )
        cells = []
        for pairs in trials:
            ranks, lengths = [], []
            for query, function in pairs:
                hits = client.call(f"/collections/{suffix}/search", {"query": query})["results"]
                opening = function.partition("\n")[0]
                is_right = [opening in hit["text"] and function in files[int(hit["id"])] for hit in hits]
                ranks.append(is_right.index(True) + 1 if any(is_right) else 99)
                lengths.append(hits[0]["text"].count("\n") + 1)
            cells.append(f"{mean(rank == 1 for rank in ranks):.1%}; {mean(rank <= 3 for rank in ranks):.1%}")
        table.append([label, *cells, f"{mean(lengths):.0f}"])
    kinds = (f"{len(pairs)} {kind}" for pairs, kind in zip(trials, ("questions", "names"), strict=True))
    return markdown(
        [f"{len(functions)} functions: right first; among three", *kinds, "Lines in a hit"], table
    )
