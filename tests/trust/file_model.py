"""Random life with files, against a plain model of what each item must then show."""

import json
import random
from dataclasses import dataclass, field, replace
from itertools import count
from urllib.parse import quote

from app.maintenance import folder_check
from index.storage import backups
from tests.app.sync.watching import becomes, folder, notes, rested, write
from tests.documents import zipped
from tests.servers import ProcessServer

PLACES = {"txt": [""], "csv": ["oars", "rope", "sail", "tent", "pegs"], "zip": ["a.txt", "b.txt", "in/c.txt"]}


@dataclass
class Edit:
    title: str | None = None
    tag: str | None = None
    corrections: dict = field(default_factory=dict)  # By the text that each corrected.


@dataclass
class File:
    """A place is a row's name, a member's name, or "" for a text file."""

    kind: str
    token: str  # In each of its texts, so that only copies have equal bytes.
    texts: dict = field(default_factory=dict)  # By place, in the file's order.
    content: bytes = b""
    edits: dict = field(default_factory=dict)  # By place, also of those that have gone.

    def rewrite(self, rng):
        """Texts are drawn from few, so that earlier ones come back."""
        places = rng.sample(PLACES[self.kind], rng.randint(1, len(PLACES[self.kind])))
        self.texts = {
            place: f"{self.token} {place or self.kind} {rng.choice(['calm', 'gale'])}" for place in places
        }
        if self.kind == "txt":
            self.content = self.texts[""].encode()
        elif self.kind == "csv":
            self.content = "".join(f"{a},{b}\n" for a, b in [("name", "text"), *self.texts.items()]).encode()
        else:
            self.content = zipped({name: text.encode() for name, text in self.texts.items()})

    def places_by_id(self, file_id):
        endings = {
            "txt": [""],
            "csv": (f"#{n}" for n in count(1)),
            "zip": (f"#{name}" for name in self.texts),
        }
        return {
            file_id + ending: place for place, ending in zip(self.texts, endings[self.kind], strict=False)
        }

    def shown(self, place):
        edit, text = self.edits.get(place, Edit()), self.texts[place]
        return edit.title, edit.tag, edit.corrections.get(text, text)


class Library:
    """Uploads go into one collection, and a folder is watched in another, `c`."""

    def __init__(self, scratch, seed):
        self.rng, self.numbers, self.scratch = random.Random(seed), count(), scratch
        self.root, self.data, self.collection = scratch / "share", scratch / "data", "uploads"
        self.uploads, self.watched, self.missing = {}, {}, {}
        # With these beside them, a removed file never looks like an absent drive.
        self.others = write(self.root, notes(12, "other/"))
        self.start()
        self.server.ok("PUT", f"/collections/{self.collection}", {})
        self.server.ok("POST", "/collections/c/folders", {"path": str(self.root)})

    def start(self):
        self.server = ProcessServer(
            self.data, "--allow-local-files", self.scratch, module="tests.hurried_crossfind"
        )

    def run(self, steps):
        weights = {self.edit: 12, self.change: 9, self.add: 3, self.move: 3, self.copy: 2, self.remove: 3}
        weights |= {self.bring_back: 4, self.delete: 1, self.unwatch: 1}
        rare = [self.reindex, self.export_and_import, self.back_up_and_restore, self.kill, self.kill]
        chosen = [*self.rng.choices(list(weights), weights.values(), k=steps), *rare]
        self.rng.shuffle(chosen)
        for step in [*[self.add] * 4, *[self.edit] * 6, *chosen]:
            print(step.__name__, step())
            self.check()
        self.server.stop()
        assert list(folder_check.check(self.data, repair=False)) == []

    def check(self):
        others = {str(self.root / name): (None, None, text) for name, text in self.others.items()}
        for collection, files, rest in ((self.collection, self.uploads, {}), ("c", self.watched, others)):
            expected = {
                item_id: file.shown(place)
                for file_id, file in files.items()
                for item_id, place in file.places_by_id(str(file_id)).items()
            }
            wanted = (expected | rest).items()
            becomes(lambda name=collection, wanted=wanted: self.stored(name).items() ^ wanted, set())
        rested(self.server)
        self.server.idle(self.collection)

    def stored(self, collection):
        items = self.server.items(collection).items()
        return {i: (item["title"], item["metadata"].get("tag"), item["text"]) for i, item in items}

    def word(self):
        return f"word{next(self.numbers)}"

    def pick(self, *groups):
        return self.rng.choice([pair for files in groups for pair in files.items()] or [(None, None)])

    def new_path(self, file):
        return self.root / self.rng.choice(["", "sub"]) / f"{self.word()}.{file.kind}"

    def save(self, file_id, file):
        if isinstance(file_id, str):
            self.uploads[file_id] = file
            form = {
                "files": {"file": (file_id, file.content)},
                "data": {"items": json.dumps([{"id": file_id, "filename": file_id}])},
            }
            wait = self.rng.choice(["true", "false"])
            self.server.ok("POST", f"/collections/{self.collection}/add?wait={wait}", **form)
        else:
            self.watched[file_id] = file
            write(self.root, {file_id: file.content})
        return file_id, file.texts

    def add(self):
        """One of each side, as the next kind in turn."""
        kind = list(PLACES)[len(self.watched | self.missing) % len(PLACES)]
        upload, watched = File(kind, self.word()), File(kind, self.word())
        for file in (upload, watched):
            file.rewrite(self.rng)
        return self.save(f"{self.word()}.{kind}", upload), self.save(self.new_path(watched), watched)

    def change(self):
        file_id, file = self.pick(self.uploads, self.watched)
        file.rewrite(self.rng)
        return self.save(file_id, file)

    def edit(self):
        file_id, file = self.pick(self.uploads, self.watched)
        item_id, place = self.rng.choice(list(file.places_by_id(str(file_id)).items()))
        edit, change = file.edits.setdefault(place, Edit()), {}
        for what in self.rng.sample(["title", "tag", "text"], self.rng.randint(1, 3)):
            if what == "title":
                change["title"] = edit.title = self.word()
            elif what == "tag":
                edit.tag = self.rng.choice([self.word(), self.word(), None])
                change["metadata"] = {"tag": edit.tag}
            else:
                change["text"] = edit.corrections[file.texts[place]] = self.word()
        collection = self.collection if file_id in self.uploads else "c"
        self.server.ok("PATCH", f"/collections/{collection}/items/{quote(item_id, safe='')}", change)
        return item_id, change

    def move(self):
        path, file = self.pick(self.watched)
        if file:
            new = self.new_path(file)
            new.parent.mkdir(exist_ok=True)
            self.watched[path.rename(new)] = self.watched.pop(path)
        return path

    def copy(self):
        """The copy has no edits. Then it goes its own way, or the original is deleted, which makes it a move."""
        path, file = self.pick(self.watched)
        if not file:
            return None
        twin, new = replace(file, edits={}), self.new_path(file)
        self.save(new, twin)
        self.check()
        if self.rng.random() < 0.5:
            twin.token = self.word()
            twin.rewrite(self.rng)
            return path, self.save(new, twin)
        path.unlink()
        twin.edits = self.watched.pop(path).edits
        return path, new

    def remove(self):
        path, file = self.pick(self.watched)
        if file:
            path.unlink()
            self.missing[path] = self.watched.pop(path)
        return path

    def bring_back(self):
        """At its own path, perhaps changed, or unchanged at another path."""
        path, file = self.pick(self.missing)
        if not file:
            return None
        del self.missing[path]
        way = self.rng.choice(["same", "changed", "elsewhere"])
        if way == "changed":
            file.rewrite(self.rng)
        return path, self.save(self.new_path(file) if way == "elsewhere" else path, file)

    def delete(self):
        """The same file then comes again, with no edits."""
        file_id, file = self.pick(self.uploads)
        self.server.ok("POST", f"/collections/{self.collection}/delete", {"files": [file_id]})
        file.edits = {}
        return self.save(file_id, file)

    def unwatch(self):
        self.server.ok("DELETE", f"/collections/c/folders/{folder(self.server)['id']}")
        self.server.ok("POST", "/collections/c/folders", {"path": str(self.root)})

    def reindex(self):
        for name in (self.collection, "c"):
            reply = self.server.ok(
                "POST", f"/collections/{name}/reindex", {"chunk_tokens": self.rng.randint(64, 200)}
            )
            assert self.server.finished(reply["job"])["status"] == "done"

    def export_and_import(self):
        export, self.collection = (
            self.server.get(f"/collections/{self.collection}/export").content,
            self.word(),
        )
        headers = {"Content-Type": "application/x-ndjson"}
        self.server.ok("POST", f"/collections/{self.collection}/add", content=export, headers=headers)

    def back_up_and_restore(self):
        (backup := self.scratch / "backup.tar").write_bytes(self.server.get("/backup").content)
        self.server.stop()
        self.data = self.scratch / self.word()
        backups.restore(backup, self.data, force=False)
        self.start()

    def kill(self):
        """While the server takes in a change."""
        done = self.rng.choice([self.change, self.move, self.bring_back])()
        self.server.kill()
        self.start()
        return done
