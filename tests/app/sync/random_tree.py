"""Random file operations, restarts and kills, against a plain model of the tree."""

import random
import shutil
import time
from pathlib import PurePosixPath

from tests.app.cli.commands import move, tag, tags
from tests.app.sync.watching import becomes, folder, items, rested, write
from tests.servers import ProcessServer, run

_FOLDERS = ["", "a/", "b/", "a/c/", "b/d e/"]


class RandomTree:
    """`contents` is the model. A tag is checked only while the file that has it is moved or edited, but not both."""

    def __init__(self, root, data, seed):
        self.root, self._data, self._random = root, data, random.Random(seed)
        self.contents, self._tags, self._touched, self._count = {}, {}, set(), 0
        for _ in range(12):
            self._create()
        self.server = self._start()

    def _start(self):
        return ProcessServer(self._data, "--watch", f"c={self.root}", module="tests.hurried_crossfind")

    def _new_text(self):
        self._count += 1
        return f"text {self._count} " + "x" * self._random.randrange(3)

    def _free_path(self):
        paths = [f"{each}{number}.txt" for each in _FOLDERS for number in range(40)]
        return self._random.choice([path for path in paths if path not in self.contents])

    def _any(self):
        return self._random.choice(sorted(self.contents))

    def _touch(self, *paths):
        """A second change to a path, before the first has been seen, can be read in several ways."""
        if self._touched.intersection(paths):
            self._tags.clear()
        self._touched.update(paths)

    def _create(self, text=None):
        self._touch(path := self._free_path())
        self.contents |= write(self.root, {path: text or self._new_text()})

    def _copy(self):
        self._touch(path := self._any())
        self._create(self.contents[path])

    def _edit(self):
        self._touch(path := self._any())
        self.contents |= write(self.root, {path: self._new_text()})

    def _save_over(self):
        self._touch(path := self._any())
        self.contents[path] = write(self.root, {".saving": self._new_text()})[".saving"]
        move(self.root / ".saving", self.root / path)

    def _delete(self):
        if len(self.contents) > 6:
            self._touch(path := self._any())
            (self.root / path).unlink()
            del self.contents[path]
            self._tags.pop(path, None)

    def _moved(self, renames):
        self._touch(*renames, *renames.values())
        for model in (self.contents, self._tags):
            moving = {new: model.pop(old) for old, new in renames.items() if old in model}
            for path in renames.values():
                model.pop(path, None)
            model |= moving

    def _rename(self):
        old, new = self._any(), self._random.choice([self._free_path(), self._free_path(), self._any()])
        if old != new and len(self.contents) > 6:
            move(self.root / old, self.root / new)
            self._moved({old: new})

    def _swap(self):
        first, second = self._random.sample(sorted(self.contents), 2)
        for old, new in ((first, ".aside"), (second, first), (".aside", second)):
            move(self.root / old, self.root / new)
        self._moved({first: second, second: first})

    def _rename_folder(self):
        old, new = str(PurePosixPath(self._any()).parent), f"moved{self._new_text().split()[1]}"
        if old != ".":
            move(self.root / old, self.root / new)
            self._moved({p: new + p[len(old) :] for p in self.contents if p.startswith(f"{old}/")})

    def _delete_folder(self):
        name = str(PurePosixPath(self._any()).parent)
        inside = [path for path in self.contents if path.startswith(f"{name}/")]
        if inside and len(self.contents) - len(inside) > 6:
            self._touch(*inside)
            shutil.rmtree(self.root / name)
            for path in inside:
                del self.contents[path]
                self._tags.pop(path, None)

    def _operate(self):
        operations = [self._create, self._copy, self._edit, self._save_over, self._delete]
        operations += [self._rename, self._swap, self._rename_folder, self._delete_folder]
        for _ in range(self._random.choice([1, 2, 3, 8])):
            self._random.choice(operations)()
            time.sleep(self._random.choice([0, 0, 0.05, 0.3]))

    def _stored(self):
        if (now := folder(self.server))["held"]:
            self.server.ok("POST", f"/collections/c/folders/{now['id']}/scan", {"confirm_removals": True})
        stored = items(self.server, self.root) if self.server.get("/collections/c").is_success else {}
        return {path: item["text"] if item["status"] == "ready" else None for path, item in stored.items()}

    def _agree(self):
        becomes(self._stored, self.contents)
        self.server.ok("POST", f"/collections/c/folders/{folder(self.server)['id']}/scan")
        stored = tags(rested(self.server), self.root)
        assert {path: stored[path] for path in self._tags} == self._tags
        assert folder(self.server)["files"] == len(self.contents)
        for path, item in items(self.server, self.root).items():
            assert self.server.get(item["media_url"]).text == self.contents[path]
            self._tags[path] = self._new_text()
            tag(self.server, self.root / path, self._tags[path])
        self._touched.clear()

    def run(self, rounds):
        try:
            for _ in range(rounds):
                self._agree()
                self._operate()
                if end := self._random.choice([None, None, self.server.stop, self.server.kill]):
                    end()
                    self.server.close()
                    self._operate()
                    self.server = self._start()
            self._agree()
        finally:
            self.server.stop()
        checked = run("check", "--data", self._data)
        assert checked.returncode == 0, checked.stdout
