"""The address and key of an OpenAI-compatible server that the owner has named."""

from typing import Any
from urllib.parse import urlsplit

from index.errors import SetupError

_MOST_QUOTED_CHARACTERS = 200


class RemoteServer:
    def __init__(self, flag: str, url: str, key: str | None, route: str) -> None:
        """`flag` starts the names of the two flags, as in "--speech". `route` follows /v1."""
        from crossfind_client.transport import is_loopback  # Imported late, as it loads httpx.

        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        # The value is not quoted in these errors, as it may hold a password.
        if not is_valid or not url.isprintable() or "@" in parts.path + parts.query + parts.fragment:
            raise SetupError(f"{flag}-url must be an address such as http://localhost:8080/v1.")
        if key and not (key.isascii() and key.isprintable() and " " not in key):
            raise SetupError(f"{flag}-key may hold only ASCII letters, digits and punctuation.")
        base = parts.path.rstrip("/").removesuffix(route)
        is_whole = base != parts.path.rstrip("/")
        # With no version in the path, "/v1" is added, unless the path names the route itself.
        if not is_whole and not any(step[:1] == "v" and step[1:2].isdigit() for step in base.split("/")):
            base += "/v1"
        self.url = parts._replace(path=base + route, fragment="").geturl()
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.client_settings: dict[str, Any] = {
            "headers": {"Authorization": f"Bearer {key}"} if key else {},
            # What is meant for this machine must not go to a proxy.
            "trust_env": not is_loopback(parts.hostname or ""),
        }
        self._secrets = [secret for secret in (key, parts.password, parts.query) if secret]

    def quoted(self, text: str | bytes) -> str:
        """Shortens what the server has said, for a message. A server may repeat the key in its error."""
        text = text if isinstance(text, str) else text.decode(errors="replace")
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return (
            "".join(filter(str.isprintable, " ".join(text.split())))[:_MOST_QUOTED_CHARACTERS]
            or "nothing more"
        )
