"""Chooses the user that the service runs as, and the folders of its data and its models."""

import os
import sqlite3
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

import app
from app.systemd import accounts
from app.systemd.accounts import OWN_USER, Account
from app.systemd.manager import Manager
from app.systemd.unit import Record
from index.errors import SetupError
from index.records import folders
from index.store import DATABASE_NAME


@dataclass(frozen=True)
class Wishes:
    """The user, folders and variables that the install command was given. Paths are absolute."""

    user: str | None
    data: Path | None
    cache: Path | None
    variables: Mapping[str, str]
    readable: Sequence[Path]
    writable: Sequence[Path]


@dataclass(frozen=True)
class Placement:
    account: Account
    data: Path
    cache: Path
    hub_home: Path
    hub_cache: Path

    @property
    def folders(self) -> list[Path]:
        return [self.data, self.cache, self.hub_home, self.hub_cache]


def program() -> list[str]:
    """The command that runs this installation."""
    # uvx and `pipx run` keep their environments in a cache. Only parent folders are checked, because an environment's own
    # CACHEDIR.TAG merely keeps it out of backups.
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents):
        raise SetupError(
            f"This copy of crossfind is in a cache, {sys.prefix}, which may be cleared at any time. "
            "Install it with `pipx install` or `uv tool install` first."
        )
    script = Path(sysconfig.get_path("scripts"), "crossfind")
    # A script's shebang line cannot hold a Python path with these characters.
    if script.is_file() and not set(str(script)) & set("\"'\\$`\n"):
        return [str(script)]
    return [sys.executable, "-P", "-m", "app"]


def installation() -> list[Path]:
    return [Path(sys.executable), Path(os.__file__), Path(sysconfig.get_path("purelib")), Path(app.__file__)]


def remembered_folders(data: Path) -> list[Path]:
    """Returns the watched folders that the database lists. Changes nothing in the data folder, which a server may be using."""
    database = data / DATABASE_NAME
    if not database.is_file():
        return []
    # Without `immutable`, even a read-only connection would create SQLite's write-ahead log files.
    mode = "mode=ro" if Path(f"{database}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?{mode}", uri=True)) as db:
            return [Path(folder.path) for folder in folders.every(db)]
    except sqlite3.Error as error:
        if "no such table" in str(error):  # An old format, which had no watched folders.
            return []
        raise SetupError(f"Cannot read {database} ({error}). Run `crossfind check`.") from error


def place(manager: Manager, wishes: Wishes, before: Record | None) -> Placement:
    """Returns the placement for the first candidate user who can access everything that the server needs."""
    obstacles = []
    for account in dict.fromkeys(_likely_users(manager, wishes, before)):
        placement = _placement(manager, account, wishes, before)
        if not (obstacle := _obstacle(placement, wishes)):
            return placement
        obstacles.append(f"The user {account.name} cannot {obstacle}.")
    other_user = "name another with --user" if manager.is_system else "run this command under sudo"
    raise SetupError(f"{' '.join(obstacles)} Give the user access, or {other_user}.")


def _likely_users(manager: Manager, wishes: Wishes, before: Record | None) -> Iterator[Account]:
    if not manager.is_system:
        if wishes.user not in (None, manager.caller.name):
            raise SetupError("Only root can install a service for another user. Run this command under sudo.")
        yield manager.caller
        return
    if name := wishes.user or (before and before.user):
        yield accounts.named(name)
        return
    person = accounts.named(os.environ.get("SUDO_USER") or "root")
    # If a database exists, its owner runs the service. Any other user would start with an empty library.
    for data in [wishes.data] if wishes.data else [manager.own_data, _usual_folders(manager, person)[0]]:
        if (data / DATABASE_NAME).exists() and (owner := accounts.owner_of(data / DATABASE_NAME)):
            yield owner
            return
    if person.uid:
        yield person
    yield accounts.named(OWN_USER)
    owners = map(accounts.owner_of, (*installation(), *wishes.readable, *filter(None, [wishes.data])))
    others = [owner for owner in owners if owner and owner.uid]
    yield from others
    # Root is taken only if nobody else can even run this installation, as after a pipx install in /root.
    tried = [*others, accounts.named(OWN_USER), *([person] if person.uid else [])]
    if not any(all(account.may("read", path) for path in installation()) for account in tried):
        yield manager.caller


def _usual_folders(manager: Manager, account: Account) -> tuple[Path, Path]:
    """Returns the data folder that `crossfind serve` uses by default for this user, and the user's cache folder."""
    if account == manager.caller:
        return user_data_path("crossfind"), user_cache_path()
    if account.name == OWN_USER:
        return manager.own_data, manager.own_cache
    return account.home / ".local/share/crossfind", account.home / ".cache"


def _placement(manager: Manager, account: Account, wishes: Wishes, before: Record | None) -> Placement:
    data, caches = _usual_folders(manager, account)
    cache, hub_home = caches / "crossfind", caches / "huggingface"
    hub_cache = hub_home / "hub"
    if before:
        data = Path(before.data)
        if before.user == account.name:
            cache, hub_home, hub_cache = Path(before.cache), Path(before.hub_home), Path(before.hub_cache)
    if named := wishes.variables.get("HF_HOME"):
        hub_home = Path(named).expanduser().absolute()
        hub_cache = hub_home / "hub"
    if named := wishes.variables.get("HF_HUB_CACHE"):
        hub_cache = Path(named).expanduser().absolute()
    return Placement(account, wishes.data or data, wishes.cache or cache, hub_home, hub_cache)


def _obstacle(placement: Placement, wishes: Wishes) -> str | None:
    account = placement.account
    for path in (*installation(), *wishes.readable):
        if os.path.exists(path) and not account.may("read", path):  # noqa: PTH110
            return f"read {path}"
    for path in (*placement.folders, placement.data / DATABASE_NAME, *wishes.writable):
        if os.path.exists(path):  # noqa: PTH110
            if not account.may("write", path):
                return f"write to {path}"
        elif not account.may("enter", parent := next(filter(os.path.exists, path.parents))):
            return f"enter {parent}"
    return None
