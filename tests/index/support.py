"""Items and vectors for the index's tests, and short ways to write and search."""

import hashlib

import numpy as np

from index.filters import conditions
from index.ranking.index_search import search
from index.ranking.query import Query
from index.records import catalog
from index.records.types import Item, Medium, Part, Space
from index.vectors import unit

SPACE = Space("test/model", "0123456789abcdef", "query: ", "text: ", (128, 256, 512, 768))
NAME = "notes"


def clustered(count, seed=0):
    """Unit vectors around 30 topics. As in a Matryoshka model, the early dimensions say the most."""
    shape = np.random.default_rng(1234)
    topics = shape.normal(size=(30, 48))
    spread = shape.normal(size=(48, SPACE.width)) / np.sqrt(1 + np.arange(SPACE.width) / 32)
    rng = np.random.default_rng(seed)
    meanings = topics[rng.integers(30, size=count)] + 0.8 * rng.normal(size=(count, 48))
    return unit(np.einsum("ij,jk->ik", meanings, spread).astype(np.float32))


def at(cosine):
    """A vector with that cosine to `at(1)`."""
    vector = np.zeros(SPACE.width, np.float32)
    vector[:2] = cosine, np.sqrt(1 - cosine**2)
    return vector


def item(item_id, vector=None, text=None, **fields):
    vector = at(1) if vector is None else vector
    digest = hashlib.sha256(vector.tobytes() + repr(text).encode()).hexdigest()
    return Item(str(item_id), digest, text=text, **{"parts": [Part("text", vector, text)]} | fields)


def numbered(vectors, first=0):
    return [item(n, vector, metadata={"n": n}) for n, vector in enumerate(vectors, first)]


def stage(store, content):
    """A medium, and the staged file that holds it."""
    sha256 = hashlib.sha256(content).hexdigest()
    path = store.staging / sha256
    path.write_bytes(content)
    return Medium("image", sha256, "image/png", len(content)), {sha256: path}


def put(store, items, name=NAME, staged=None):
    with store.change(staged) as change:
        writer = change.items(change.ensure(name, SPACE))
        writer.put(items)
    return dict(writer.outcomes)


def remove(store, ids, name=NAME):
    with store.change() as change:
        writer = change.items(change.ensure(name, SPACE))
        writer.remove(list(writer.view.keys([str(item_id) for item_id in ids]).values()))


def stored(store, name=NAME):
    with store.view(name) as view:
        return {each.id: each for each in map(view.whole_item, view.matching_items(None))}


def find(store, vector=None, *, names=(NAME,), where=None, **options):
    """The hits and the plan."""
    query = Query(vector, filter=where and conditions.parse(where), **options)
    with store.database.read() as db:
        views = [store.view_in(db, catalog.get(db, name)) for name in names]
        page = search(views, store.graphs, query)
        return page.hits, page.plan


def ids(store, vector=None, **options):
    return [hit.item.id for hit in find(store, vector, **options)[0]]


def graph_of(store, dimensions=256, name=NAME):
    """Loaded and brought up to date, as background upkeep would in time."""
    with store.view(name) as view:
        store.graphs.get(view, dimensions)
        store.graphs.tend()
        return store.graphs.get(view, dimensions)


def statuses(store, name=NAME):
    with store.view(name) as view:
        return {each.dimensions: each.status for each in store.graphs.status(view)}
