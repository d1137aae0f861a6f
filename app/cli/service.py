"""`crossfind service`."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from app.cli.serve import serve
from app.runtime.credentials import new_key
from app.settings import ServerSettings
from index.errors import SetupError

if TYPE_CHECKING:
    from app.systemd.manager import Manager
    from app.systemd.placement import Placement
    from app.systemd.unit import Record, Unit

_FLAGS = [flag for flag in serve.params if isinstance(flag, click.Option) and flag.expose_value]
_SECRET_NAME = re.compile(r"(^|_)(key|token|password|secret)$")
_LOGIN_IN_ADDRESS = re.compile(r"^\w+://.*@")
_MODELS = ("model", "speech_model", "second_speech_model", "rerank_model")
# Environment variables that the server reads, and that are passed on to the service. The private ones may hold a secret.
_PRIVATE_VARIABLES = re.compile(r"HF_TOKEN|HF_ENDPOINT|(?i:(https?|all)_proxy)")
_OTHER_VARIABLES = re.compile(
    r"HF_HUB_(OFFLINE|DISABLE_XET|\w+_TIMEOUT)|(?i:no_proxy)|SSL_CERT_(FILE|DIR)|CROSSFIND_LOCK_FOLDER"
)


@dataclass(frozen=True)
class _Plan:
    settings: ServerSettings
    placement: "Placement"
    unit: "Unit"
    secrets: dict[str, str]  # Keyed by environment variable.
    notes: list[str]


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100  # A link keeps its name.


def _chosen(context: click.Context, stored: Mapping[str, str]) -> dict[str, Any]:
    """The flags that this command was given, or that the service's environment file sets."""
    chosen = {}
    for flag in _FLAGS:
        name = str(flag.name)
        if context.get_parameter_source(name) in (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT):
            chosen[name] = context.params[name]
        elif text := stored.get(str(flag.envvar)):
            value = flag.type.split_envvar_value(text) if flag.multiple else text
            chosen[name] = flag.type_cast_value(context, value)
    for name, value in chosen.items():  # Makes paths absolute, as the service has another working folder.
        if isinstance(value, Path):
            chosen[name] = _absolute(value)
    return chosen


def _is_secret(flag: click.Option, value: object) -> bool:
    return isinstance(value, str) and bool(
        _SECRET_NAME.search(str(flag.name)) or _LOGIN_IN_ADDRESS.match(value)
    )


def _is_written(flag: click.Option) -> bool:
    """Whether the flag names a folder that the server writes in. That is every folder flag except --assets, the card's bundle."""
    return isinstance(flag.type, click.Path) and not flag.type.file_okay and flag.name != "assets"


def _arguments(chosen: Mapping[str, Any]) -> Iterator[str]:
    for flag in _FLAGS:
        if flag.name not in chosen or _is_secret(flag, value := chosen[flag.name]):
            continue
        if flag.is_bool_flag:
            yield from (flag.opts if value else flag.secondary_opts)[:1]
        else:
            yield from (f"{flag.opts[0]}={each}" for each in (value if flag.multiple else [value]))


def _plan(context: click.Context, manager: "Manager", user: str | None, before: "Record | None") -> _Plan:
    from app.cli.serve import server_settings
    from app.models.embedder.card.bundle import unnamed_assets
    from app.systemd import accounts, placement
    from app.systemd.manager import read
    from app.systemd.unit import Record, Unit, variables_in

    stored = variables_in(read(manager.environment_file))
    chosen = _chosen(context, stored)
    # Building the settings refuses, at install time, any flags that the server would refuse at its start.
    # The key is a stand-in: the server makes the real one, as its own user.
    settings = server_settings(context.params | chosen, lambda _: new_key())
    chosen |= {
        name: _absolute(chosen[name]) for name in _MODELS if name in chosen and Path(chosen[name]).is_dir()
    }
    if settings.watch:
        chosen["watch"] = [f"{name}={path}" for name, path in settings.watch]
    if settings.local_files:
        chosen["allow_local_files"] = settings.local_files
    secrets = {
        str(flag.envvar): chosen[flag.name] for flag in _FLAGS if _is_secret(flag, chosen.get(str(flag.name)))
    }
    secrets |= {name: value for name, value in os.environ.items() if _PRIVATE_VARIABLES.fullmatch(name)}
    secrets = {name: value for name, value in secrets.items() if stored.get(name) != value}
    variables = {name: value for name, value in os.environ.items() if _OTHER_VARIABLES.fullmatch(name)}

    data, cache = chosen.pop("data", None), chosen.pop("cache", None)
    paths = {flag: path for flag in _FLAGS if isinstance(path := chosen.get(str(flag.name)), Path)}
    watched = [path for _, path in settings.watch]
    readable = [*watched, *(path for flag, path in paths.items() if not _is_written(flag))]
    writable = [path for flag, path in paths.items() if _is_written(flag)]
    if lock_folder := variables.get("CROSSFIND_LOCK_FOLDER"):
        writable.append(_absolute(lock_folder))
    # In systemd, the environment file's variables override the unit's.
    wishes = placement.Wishes(user, data, cache, os.environ | stored, readable, writable)
    placed = placement.place(manager, wishes, before)
    account, remembered = placed.account, placement.remembered_folders(placed.data)
    for path in readable:
        is_known = path in watched and any(path.is_relative_to(folder) for folder in remembered)
        if not is_known and not (path.is_dir() if path in watched else path.exists()):
            raise SetupError(
                f"{path} is not there, so the server would not start. Check it, or mount its drive."
            )

    flags = tuple(flag.opts[0] for flag in _FLAGS if flag.name in chosen)
    unit = Unit(
        Record(
            account.name,
            str(placed.data),
            str(placed.cache),
            str(placed.hub_home),
            str(placed.hub_cache),
            flags,
        ),
        manager.is_system,
        [*placement.program(), "serve", *_arguments(chosen | {"data": placed.data, "cache": placed.cache})],
        variables | {"HF_HOME": str(placed.hub_home), "HF_HUB_CACHE": str(placed.hub_cache)},
        manager.environment_setting,
        writable=list(dict.fromkeys([*placed.folders, *writable])),
        readable=[*placement.installation(), *readable, *remembered],
        port=settings.port,
        is_own_user=account.name == accounts.OWN_USER,
        groups=accounts.card_groups() if settings.model.assets else (),
        has_sandbox=manager.allows_sandbox(),
    )
    notes = [
        f"The watched folder {path} is absent, or the user {account.name} cannot read it."
        for path in remembered
        if not account.may("read", path)
    ]
    notes += [
        f"{path.parent} is not there. Once its drive is mounted, run this command again."
        for path in writable
        if not path.parent.is_dir()
    ]
    if before and (dropped := [flag for flag in before.flags if flag not in (*flags, "--watch")]):
        notes.append(f"The last install had {', '.join(dropped)}, and this one does not.")
    if account.uid == 0 and not user:
        notes.append(
            "The service runs as root, in its sandbox, as this installation or its library is root's alone. "
            "For a user of its own, install crossfind with `pipx install --global`, and give --user crossfind."
        )
    if not unit.has_sandbox:
        notes.append(
            "This system forbids user namespaces, so the service can write wherever you can. "
            "Under sudo, this command installs a service with a sandbox."
        )
    if bundle := unnamed_assets(settings.model):
        notes.append(f"The service does not use the card bundle in {bundle}, unless you give --assets.")
    return _Plan(settings, placed, unit, secrets, notes)


def _make_folders(manager: "Manager", plan: _Plan) -> None:
    account = plan.placement.account if plan.placement.account.exists else manager.add_own_user()
    own = [*plan.placement.folders, *filter(None, [plan.unit.temporary_folder])]
    # The backup folder may be on a drive that is not mounted. If its parent is missing, it is not created on the wrong disk.
    for folder in (*own, *(path for path in plan.unit.writable if path.parent.is_dir())):
        if not folder.is_dir():
            account.make_folder(folder)


def _summary(manager: "Manager", plan: _Plan, is_listening: bool) -> Iterator[str]:
    settings, placed = plan.settings, plan.placement
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    address = f"{'https' if settings.tls_cert else 'http'}://{host}:{settings.port}"
    yield f"crossfind {'is running' if is_listening else 'is still starting'} at {address}, as the user {placed.account.name}."
    yield f"unit    {manager.unit_file}"
    yield f"keys    {manager.environment_file}"
    yield f"data    {placed.data}"
    yield f"models  {placed.hub_cache}"
    yield f"log     {manager.log_command}"
    if settings.api_key and "--api-key" not in plan.unit.record.flags:
        sudo = "sudo " if manager.is_system else ""
        yield f"The server has made its own key. To see it, run: {sudo}crossfind keys show --data {shlex.quote(str(placed.data))}"
    if not manager.is_system and not manager.linger():
        yield (
            "The service runs only while you are logged in. To have it start at boot, run: "
            f"sudo loginctl enable-linger {shlex.quote(placed.account.name)}"
        )


@click.group()
def service() -> None:
    """Run the server as a systemd service that starts at boot."""


@service.command(params=list(serve.params))
@click.option(
    "--user",
    help="The user that the service runs as. This needs sudo.  [default: a user who can read all the folders that the server needs]",
)
@click.option(
    "--print", "only_print", is_flag=True, help="Print the systemd unit file instead of installing it."
)
@click.pass_context
def install(context: click.Context, /, user: str | None, only_print: bool, **_: Any) -> None:
    """Install and start a service that runs `crossfind serve`.

    The service runs with the flags that you give here. Under sudo this installs a system service, and otherwise a
    service of your own user.

    To change the service, run this command again with all the flags that you want. Only the user, the data and
    cache folders, the keys and the watched folders are kept from the earlier install.
    """
    from app.systemd.manager import Manager, read, write
    from app.systemd.unit import record_in, with_variables

    manager = Manager()
    if not only_print:
        manager.check_running()
    old_text = read(manager.unit_file)
    plan = _plan(context, manager, user, before := record_in(old_text))
    text, environment = plan.unit.text(), with_variables(read(manager.environment_file), plan.secrets)
    for note in plan.notes:
        click.echo(note, err=True)
    if only_print:
        click.echo(text.encode(), nl=False)
        if plan.secrets:
            click.echo(
                f"An install would keep {', '.join(plan.secrets)} in {manager.environment_file}.", err=True
            )
        return
    _make_folders(manager, plan)
    if old_text and not before:
        write(copy := manager.unit_file.with_suffix(".service.old"), old_text, 0o600)
        click.echo(f"The unit that was written by hand is now {copy}.", err=True)
    write(manager.environment_file, environment, 0o600)
    write(manager.unit_file, text, 0o644)
    manager.start()
    for line in _summary(manager, plan, manager.wait_until_listening()):
        click.echo(line)


@service.command()
def uninstall() -> None:
    """Stop the service, and remove its systemd unit.

    The data, the models and the keys are not deleted.
    """
    from app.systemd.manager import Manager, read
    from app.systemd.unit import record_in

    manager = Manager()
    manager.check_running()
    if not manager.unit_file.exists():
        hint = (
            "A user's own service is removed without sudo"
            if manager.is_system
            else "A system service needs sudo"
        )
        raise SetupError(f"There is no service at {manager.unit_file}. {hint}.")
    record = record_in(read(manager.unit_file))
    manager.remove()
    click.echo(f"Stopped the service, and removed {manager.unit_file}.")
    click.echo(
        f"The data stay{f' in {record.data}' if record else ''}, and the keys in {manager.environment_file}."
    )
