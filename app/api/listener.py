"""Opens the server's port. This imports no web framework, so that a port in use is reported before the model starts to load."""

import socket

from app.settings import ServerSettings, is_loopback
from index.errors import SetupError

BACKLOG = 2048


def listen(settings: ServerSettings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def addresses_for_others(settings: ServerSettings) -> list[str]:
    """Returns the URLs at which other machines may reach the server, with a home network's addresses first."""
    import psutil

    hosts = [settings.host]
    if settings.host in ("0.0.0.0", "::"):
        found = (each for own in psutil.net_if_addrs().values() for each in own)
        hosts = [each.address for each in found if each.family == socket.AF_INET]
    hosts = sorted(
        (host for host in hosts if not is_loopback(host)), key=lambda host: not host.startswith("192.168.")
    )
    scheme = "https" if settings.tls_cert else "http"
    return [f"{scheme}://{f'[{host}]' if ':' in host else host}:{settings.port}" for host in hosts]
