"""Finds credentials and exported passwords in the text of settings, tables, JSON, YAML and XML."""

import csv
import re
from contextlib import suppress
from typing import Literal

SecretKind = Literal["private_key", "env_file", "credentials", "passwords"]
_MOST_TITLE_ROWS = 12
_LARGEST_TOKEN_FILE = 1 << 14  # Characters. A longer JSON file with a token in it is probably data.
ENV_NAME = re.compile(r"\.env(rc|[._-].*)?|.*\.env(\.[\w-]+)?|env\.(local|prod|production)")
CREDENTIAL_NAME = re.compile(
    r"(.*[._-])?(secrets?|credentials?)([._-](\w+\.)?(ya?ml|json|toml|ini|cfg|conf|properties|tfvars))?"
    r"|[._]?(netrc|pgpass|htpasswd|s3cfg|vault-token)|kubeconfig"
)
TOKEN_NAME = re.compile(r"(.*[._-])?(token|secret|password|api[_-]?key)(\.txt)?|.*\.key")
TEMPLATE_NAME = re.compile(r"(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema)([._-]|$)")

_NO_VALUE = re.compile(r"|<.*>|\$\{.*\}|\{\{.*\}\}|\$[A-Z_]+")
_PLACEHOLDER = re.compile(
    r"(?i)|[<\[{(].*[>\]})]|\$\(.*|\$\{.*|%\(.*|%\w+%|(?-i:\$[A-Z_]+|\$\d)|.*(\.\.\.|…|xxxx|\*\*\*).*|x+|-+"
    r"|(.*[\W_])?(your|changeme|change[_ -](me|this|it)|replace|placeholder|redacted|todo|insert)([\W_].*)?"
    r"|(my|the|a|an|some|example|dummy|sample)?[\W_]?(password|pass|secret|token|string|(api|secret)?[\W_]?key)"
    r"|.*[_ -]here|example|none|null|nil|true|false|yes|no|on|off|required|optional|n/a|\d{1,3}"
)
_SECRET_SETTING = re.compile(
    r"(?i)(password|passwd|passphrase|secret|token|credentials?|(^|[\W_])(pass|pwd|pw|auth)|key_base"
    r"|(api|secret|private|access|account|encryption|signing|master|app|preshared)[\W_]?key)$"
)
_RANDOM_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.:~-]{20,}")
_URL_PASSWORD = re.compile(
    r"://[^\s:/@]{0,200}:([^\s/@]{1,200})@|(?i:[;?&](?:password|accountkey)=([^;&\s]+))"
)
_ASSIGNMENT = re.compile(r"(?:export +|set +|\$env:)?([\w./:@-]{1,200}+) *= *(.*)")
_SETTING = re.compile(r"""(?m)^[ \t-]{0,40}+["']?([\w.-]{1,200}+)["']? *[:=][ \t]*(.*)""")
_JSON_START = re.compile(r'(?>(?:[\s\[{]++|(?://|/\*|```)[^\n]*+)+)"[^"\n]*+"\s*:')
_JSON_FIELD = re.compile(r'"([\w$ .-]{1,60}+)"\s*:\s*(?:"((?>(?:[^"\\\n]|\\.)*))")?')

_PASSWORD_FIELD = re.compile(
    r"(login)?(password|passwd|pwd)|passwort|kennwort|motdepasse|contrase.?a|senha|wachtwoord"
    r"|secretaccesskey|ccnumber"
)
_USER_FIELD = re.compile(
    r"(login)?(user(name)?|name|email)|login|account(name)?|benutzer(name)?|identifiant|usuario|accesskeyid"
)
_SITE_FIELD = re.compile(r"(login)?(url|uri)s?|web(site|seite)|site|host(name)?|origin|domain|title|titel")
_TOKEN_FIELDS = {"privatekey", "clientsecret", "refreshtoken", "secretaccesskey", "awssecretaccesskey"}
_TOKEN_FIELDS |= {"accesstoken", "oauthtoken", "clientkeydata"}
# Sets of JSON fields that only these programs write.
_EXPORT_FIELDS = (
    {"encrypted", "items", "login"},  # Bitwarden
    {"encrypted", "items", "folders"},
    {"encrypted", "enckeyvalidationdonotedit"},
    {"vaults", "items", "itemid"},  # Proton Pass
    {"vaults", "items", "password"},
    {"accounts", "vaults", "attrs"},  # 1Password
    {"loginfields", "designation"},
    {"securecontents", "uuid"},
    {"authentifiant"},  # Dashlane
    {"logins", "encryptedpassword"},  # Firefox
    {"paymentcards", "cardnumber"},  # Safari
)
_XML_ROOT = re.compile(r"(?>(?:\s++|<\?[^>]*+>|<!--.*?-->)*)<(?:!DOCTYPE +)?([\w:-]+)", re.DOTALL)
_XML_EXPORTS = ("keepassfile", "pwlist", "keepassx_database", "passwordsafe")
_LOGIN_LINE = re.compile(
    r"[^\s:]+:(\d+|\*):[^\s:]+:[^\s:]+:\S*[^\d\s:]\S*"  # .pgpass
    r"|\w+://[^\s:/@]*:[^\s/@]+@\S+"  # .git-credentials
    r"|[\w.-]+:(\$\w{1,5}\$\S{12,}|\{SHA\}\S+)"  # Password hashes
)


def _is_secret_field(name: str) -> bool:
    return bool(_SECRET_SETTING.search(name) or _PASSWORD_FIELD.fullmatch(_folded(name)))


def _folded(field: str) -> str:
    return re.sub(r"[\W_]", "", field.lower())


def kind_of_data(text: str, name: str) -> SecretKind | None:
    is_template = bool(TEMPLATE_NAME.search(name))
    if _JSON_START.match(text):
        return _kind_of_json(text, name, is_template)
    if root := _XML_ROOT.match(text):
        return _kind_of_xml(text, root[1].lower())
    if _is_password_table(text):
        return "passwords"
    lines = [line for line in map(str.strip, text.split("\n", 2000)[:2000]) if line and line[0] not in "#;"]
    if not lines:
        return None
    if ENV_NAME.fullmatch(name) and not is_template and _has_values(lines):
        return "env_file"
    if kind := _kind_of_assignments(lines, is_template):
        return kind
    if is_template:
        return None
    if _is_login_list(lines) or _is_credential_yaml(text, lines):
        return "credentials"
    if CREDENTIAL_NAME.fullmatch(name) and _has_values(lines):
        return "credentials"
    is_one_token = len(lines) == 1 and _RANDOM_VALUE.fullmatch(lines[0][:4096])
    if is_one_token and (TOKEN_NAME.fullmatch(name) or CREDENTIAL_NAME.fullmatch(name)):
        return "credentials"
    return "passwords" if _is_list_of_passwords(lines) else None


def _value(written: str) -> str:
    """Returns a setting's value without its quotes or the comment after it."""
    quoted = re.match(r"""(["'])(.*?)\1""", written)
    return quoted[2] if quoted else re.split(r"(?:^|\s)#", written, maxsplit=1)[0].strip().rstrip(",")


def _is_real(value: str) -> bool:
    return not _PLACEHOLDER.fullmatch(value[:200])


def _is_secret(setting: str, value: str, is_template: bool = False) -> bool:
    """Whether a setting holds a real secret. In a template, values count as examples unless they look randomly generated."""
    if address := _URL_PASSWORD.search(value[:2000]):
        value = address[1] or address[2]
    elif not _SECRET_SETTING.search(setting):
        is_key = re.search(r"(?i)(?<!public)(?<!pub)_key$", setting)
        return bool(is_key and _RANDOM_VALUE.fullmatch(value[:200])) and _is_real(value)
    elif re.match(r"(~|\.{0,2})/[\w.-]+(/[\w.-]+)*$|\w+://|[\w.]+[(\[].*[)\]]$", value[:200]):
        return False  # A path, URL or expression only says where the secret is.
    elif not setting.isupper() and re.fullmatch(r"[^\W\da-z][^\W\dA-Z]*( [^\W\d]+)*[.:!?]?", value[:200]):
        return False  # A label, in a program's translations.
    return _is_real(value) and (not is_template or bool(_RANDOM_VALUE.fullmatch(value[:200])))


def _has_values(lines: list[str]) -> bool:
    settings = (_ASSIGNMENT.fullmatch(line) or _SETTING.match(line) for line in lines)
    return any(found and not _NO_VALUE.fullmatch(_value(found[2])) for found in settings)


def _kind_of_assignments(lines: list[str], is_template: bool) -> SecretKind | None:
    """Recognises secrets in an .env file, or in an INI file such as those of AWS, rclone, WireGuard and npm."""
    settings = [line for line in lines if not (line[0] == "[" and line[-1] == "]")]
    assigned = [(found[1], _value(found[2])) for found in map(_ASSIGNMENT.fullmatch, settings) if found]
    is_shaped = 5 * len(assigned) >= 4 * len(settings) and not any(line.startswith("```") for line in lines)
    secret = next(
        (name for name, value in assigned if is_shaped and _is_secret(name, value, is_template)), ""
    )
    if not secret:
        return None
    return "env_file" if secret.isupper() and len(settings) == len(lines) else "credentials"


def _is_login_list(lines: list[str]) -> bool:
    """Whether the lines are a list of logins, such as a .netrc or a .pgpass."""
    if all(_LOGIN_LINE.fullmatch(line[:1000]) for line in lines):
        return True
    words = [word for word in " ".join(lines).partition(" macdef ")[0].split() if word != "default"][:6]
    fields = dict(zip(words[::2], words[1::2], strict=False))
    is_netrc = len(fields) > 1 and fields.keys() <= {"machine", "login", "password", "account", "port"}
    return is_netrc and bool(re.search(r"(^| )password \S", " ".join(lines)))


def _is_credential_yaml(text: str, lines: list[str]) -> bool:
    """Whether the text is a kubeconfig, a Kubernetes Secret, or a tool's saved login."""
    if "```" in text or not re.fullmatch(r"---|[\w.-]+:( \S+)?", lines[0]):
        return False
    settings = [(name, _value(value)) for name, value in _SETTING.findall(text[: _LARGEST_TOKEN_FILE * 4])]
    names = {name for name, _ in settings}
    if {"clusters", "users"} <= names and names & {"server", "contexts", "current-context"}:
        return True
    if ("kind", "Secret") in settings and "apiVersion" in names and names & {"data", "stringData"}:
        return "{{" not in text  # With "{{" it is only a Helm template.
    return not names & {"openapi", "swagger"} and any(
        _folded(name) in _TOKEN_FIELDS and _is_secret(name, value, True) for name, value in settings
    )


def _is_list_of_passwords(lines: list[str]) -> bool:
    """Whether the lines are an export with `Password: ...` under each login. A note has fewer such lines, among more text."""
    count = sum(bool(re.match(r"(?i)password: *\S+$", line)) for line in lines)
    users = sum(bool(re.match(r"(?i)(user ?name|login): ", line)) for line in lines)
    return min(count, users) >= 3 and 12 * count >= len(lines)


def _is_password_table(text: str) -> bool:
    """Whether a header has a password beside a user or a site, and a row below it has a value there."""
    lines = text.split("\n", 300)[:300]
    for number, line in enumerate(lines[:_MOST_TITLE_ROWS]):
        if len(line) > 2000 or line.startswith("|") or not _PASSWORD_FIELD.search(_folded(line)):
            continue
        for delimiter in (each for each in ",;\t|" if each in line):
            with suppress(csv.Error):
                rows = csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True)
                header = [_folded(cell) for cell in next(rows)]
                column = next((n for n, cell in enumerate(header) if _PASSWORD_FIELD.fullmatch(cell)), None)
                if column is None or not any(
                    _USER_FIELD.fullmatch(c) or _SITE_FIELD.fullmatch(c) for c in header
                ):
                    continue
                if {"loginpassword", "grouping", "httprealm", "otpauth"} & set(header):
                    return True  # These exports have secure notes too, with no password.
                filled = [row for row in rows if any(row)]
                # Some exports leave out a row's last empty cells.
                whole = [row for row in filled if len(row) > max(column, len(header) // 2)]
                if 2 * len(whole) > len(filled) and any(_is_real(row[column].strip()) for row in whole):
                    return True
    return False


def _kind_of_json(text: str, name: str, is_template: bool) -> SecretKind | None:
    """Judges JSON by the fields that a pattern finds. It is not parsed, as only the start of the file may have been read."""
    fields = _JSON_FIELD.findall(text)
    folded = {field: _folded(field) for field in {field for field, _ in fields}}
    names = set(folded.values())
    if names & {"openapi", "swagger", "nbformat"} or {"properties", "type", "schema"} <= names:
        return None
    if any(wanted <= names for wanted in _EXPORT_FIELDS):
        return "passwords"
    if "kty" in names and any(field in ("d", "k") and len(value) >= 20 for field, value in fields):
        return "private_key"
    telling = {field for field in folded if _is_secret_field(field) or folded[field] in _TOKEN_FIELDS}
    secrets = {
        folded[field]
        for field, value in fields
        if field in telling and _is_secret("token", value, is_template)
    }
    has_password = any(map(_PASSWORD_FIELD.fullmatch, secrets - _TOKEN_FIELDS))
    if has_password and any(map(_USER_FIELD.fullmatch, names)) and any(map(_SITE_FIELD.fullmatch, names)):
        return "passwords"
    is_credential = (
        (secrets & _TOKEN_FIELDS and len(text) <= _LARGEST_TOKEN_FILE)
        or (secrets and ("auths" in names or {"clusters", "users"} <= names or {"appid", "tenant"} <= names))
        or (secrets and CREDENTIAL_NAME.fullmatch(name))
    )
    return "credentials" if is_credential else None


def _kind_of_xml(text: str, root: str) -> SecretKind | None:
    if root in _XML_EXPORTS:
        return "passwords"
    if root == "rsakeyvalue" and "<D>" in text:
        return "private_key"
    if root in ("html", "svg", "resources"):  # `resources` holds an Android program's labels.
        return None
    values = re.findall(r"(?i)<(?:password|pass|keyMaterial)(?: [^<>]{0,80})?>([^<]{1,200})<", text)
    return "credentials" if any(_is_secret("password", value.strip()) for value in values) else None
