"""Made-up files of secrets, and ordinary files that resemble them. Every secret has the word PASSWORD or KEY_LINE."""

import base64
import json
import random

from tests import documents

PASSWORD = "zebrafinch7Qx"
TOKEN = f"{PASSWORD}Lm4Tz9Kd2Vb8Rw"
KEY_LINE = "quokka" + base64.b64encode(random.Random(1).randbytes(48)).decode()[6:]


def pem(label, lines=6):
    rest = [base64.b64encode(random.Random(number).randbytes(48)).decode() for number in range(2, lines + 1)]
    return "\n".join([f"-----BEGIN {label}-----", KEY_LINE, *rest, f"-----END {label}-----", ""])


KEY = pem("OPENSSH PRIVATE KEY")
CERTIFICATE = pem("CERTIFICATE").replace(KEY_LINE, KEY_LINE[::-1])
ENV = f"# Production\nPORT=8080\nexport DB_PASSWORD='{PASSWORD}' # Rotated in May\n"
CHROME = f"name,url,username,password,note\nBank,https://bank.example,ann,{PASSWORD},\nShop,https://shop.example,ann,pw-2\n"
_LOGIN = {"username": "ann", "password": PASSWORD}
_BITWARDEN = {"encrypted": False, "folders": [], "items": [{"name": "Bank", "login": _LOGIN}]}
_PROTON = {"vaults": {"a": {"items": [{"itemId": "1", "data": {"content": _LOGIN}}]}}}
_ONE_PASSWORD = {"accounts": [{"attrs": {}, "vaults": [{"items": [{"details": {"notesPlain": PASSWORD}}]}]}]}
_KUBECONFIG = f"""apiVersion: v1
clusters:
- cluster:
    server: https://cluster.example
  name: home
kind: Config
users:
- name: ann
  user:
    token: {TOKEN}
"""


def _export(header, row):
    return f"{header}\n{row.format(PASSWORD)}\n"


# By kind. Each is a secret under any name.
BY_CONTENT = {
    "private_key": {
        "id_rsa": KEY,
        "ed25519.pem": pem("PRIVATE KEY", 1),
        "server.pem": f"Bag Attributes\n    localKeyID: 01\n{CERTIFICATE}{pem('RSA PRIVATE KEY')}",
        "encrypted.pem": pem("RSA PRIVATE KEY").replace(
            "-----\n", "-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES,0F\n\n", 1
        ),
        "secret.asc": pem("PGP PRIVATE KEY BLOCK").replace("-----\n", "-----\nComment: Ann\n\n", 1),
        "laptop.ppk": f"PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: none\nPrivate-Lines: 1\n{KEY_LINE}\n",
        "keys.txt": "# public key: age1abc\nAGE-SECRET-KEY-1"
        + "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L"[:29] * 2
        + "\n",
        "home.ovpn": f"client\nremote vpn.example 1194\n<key>\n{pem('PRIVATE KEY')}</key>\n",
        "deploy.py": f"HOST = 'a'\nKEY = {json.dumps(pem('RSA PRIVATE KEY'))}\n",
        "signer.jwk": json.dumps({"kty": "OKP", "crv": "Ed25519", "d": TOKEN}),
    },
    "env_file": {
        "prod.env": ENV,
        "database.env": f"DATABASE_URL=postgres://app:{PASSWORD}@db/app\n",
        ".env.example": f"PORT=80\nSTRIPE_KEY={TOKEN}\n",
    },
    "credentials": {
        "credentials": f"[default]\naws_access_key_id = AKIAMADEUP\naws_secret_access_key = {TOKEN}\n",
        "project-1a2b.json": json.dumps(
            {"type": "service_account", "private_key": pem("PRIVATE KEY")}, indent=2
        ),
        "gcloud.json": json.dumps({"client_id": "1", "refresh_token": TOKEN, "type": "authorized_user"}),
        "azure.json": json.dumps({"appId": "1", "password": PASSWORD, "tenant": "2"}),
        "docker.json": json.dumps({"auths": {"registry.example": {"auth": TOKEN}}}),
        "config": _KUBECONFIG,
        "db-secret.yaml": f"apiVersion: v1\nkind: Secret\nstringData:\n  password: {PASSWORD}\n",
        "netrc": f"machine ftp.example\n  login ann\n  password {PASSWORD}\n",
        "pgpass": f"db.example:5432:*:ann:{PASSWORD}\n",
        "git-credentials": f"https://ann:{PASSWORD}@git.example\n",
        "npmrc": f"//registry.example/:_authToken={TOKEN}\n",
        "wg0.conf": f"[Interface]\nPrivateKey = {KEY_LINE[:43]}=\nAddress = 10.0.0.2/32\n",
    },
    "passwords": {
        "Chrome Passwords.csv": CHROME,
        "logins.csv": _export(
            '"url","username","password","httpRealm","guid"', '"https://a.example","ann","{}",,"1"'
        ),
        "Safari.csv": _export("Title,URL,Username,Password,Notes,OTPAuth", "Bank,https://a.example,ann,{},,"),
        "bitwarden.csv": _export(
            "folder,type,name,notes,login_uri,login_username,login_password", ",note,A,{},,,"
        ),
        "lastpass.csv": _export("url,username,password,totp,extra,name,grouping,fav", "http://sn,,,,{},A,,0"),
        "keepass.csv": _export(
            '"Account","Login Name","Password","Web Site","Comments"', '"A","ann","{}","",""'
        ),
        "dashlane.csv": _export(
            "username,username2,title,password,note,url,category", "ann,,A,{},,a.example,"
        ),
        "proton.csv": _export(
            "type,name,url,email,username,password,note,totp", "login,A,,a@a.example,,{},,"
        ),
        "accessKeys.csv": _export("Access key ID,Secret access key", "AKIAMADEUP,{}"),
        "bitwarden.json": json.dumps(_BITWARDEN, indent=2),
        "bitwarden.jsonc": f"// Exported in May\n{json.dumps(_BITWARDEN)}",
        "proton.json": json.dumps(_PROTON),
        "export.data": json.dumps(_ONE_PASSWORD),
        "dashlane.json": json.dumps({"AUTHENTIFIANT": [{"login": "ann", "password": PASSWORD}]}),
        "keepass.xml": f'<?xml version="1.0"?>\n<KeePassFile><Root><Value>{PASSWORD}</Value></Root></KeePassFile>',
        "kaspersky.txt": f"Website name: A\nLogin: ann\nPassword: {PASSWORD}\n---\n" * 3,
    },
}
BY_NAME = {
    "staging.env": ("env_file", "DEBUG=true\n"),
    "secrets.yml": ("credentials", f"production:\n  database: {PASSWORD}\n"),
    "github_token.txt": ("credentials", f"{TOKEN}\n"),
}
ONE_PASSWORD_ZIP = documents.zipped(
    {
        "export.attributes": b"{}",
        "export.data": json.dumps(_ONE_PASSWORD).encode(),
        "files/scan.txt": PASSWORD.encode(),
    }
)

ORDINARY = {
    "secret_redaction.py": 'START = "-----BEGIN RSA PRIVATE KEY-----"\nEND = "-----END RSA PRIVATE KEY-----"\nTOKEN = "[hidden]"\n',
    "test_redaction.py": f'KEY = """-----BEGIN PRIVATE KEY-----\nMIIE{KEY_LINE[::-1]}\n-----END PRIVATE KEY-----"""\n',
    "ssh.md": "# Keys\n\nA key looks like this:\n\n-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAA...\n-----END OPENSSH PRIVATE KEY-----\n",
    "markers.txt": "-----BEGIN RSA PRIVATE KEY-----\n-----BEGIN EC PRIVATE KEY-----\nAGE-SECRET-KEY-1\n",
    "README.md": "# Set-up\n\n```\nPORT=80\nDB_PASSWORD=hunter2\n```\n",
    "id_rsa.pub": f"ssh-rsa {KEY_LINE[::-1]} ann@laptop\n",
    "fullchain.pem": CERTIFICATE * 2,
    "public.asc": CERTIFICATE.replace("CERTIFICATE", "PGP PUBLIC KEY BLOCK"),
    "app.env.example": "PORT=8080\nDB_PASSWORD=\nAPI_KEY=your-key-here\nDATABASE_URL=postgres://user:password@db/app\n",
    "sample.env": "POSTGRES_PASSWORD=postgres\nSECRET_KEY=<secret>\n",
    "blank.env": "DB_PASSWORD=\nAPI_KEY=\n",
    "wifi.txt": "The password for the guest network is on the fridge.\nPassword: sunflower42\nAsk Ann.\n",
    "passwords.md": "# Passwords\n\nChange the router's password, username and url in May.\n",
    "machine.txt": "machine learning needs a login and a password for the cluster\n",
    "secrets.txt": "Secrets of a good loaf\n\nFlour: strong white\nWater: warm\n",
    "secrets.yml": "password: ${DB_PASSWORD}\ntoken:\n",
    "compose.yaml": "services:\n  db:\n    environment:\n      POSTGRES_PASSWORD: example\n",
    "messages.properties": "login.user=Benutzer\nlogin.password=Kennwort\n",
    "en.json": json.dumps({"title": "Sign in", "username": "Your name", "password": "Enter it again"}),
    "package.json": json.dumps({"name": "a", "dependencies": {"jsonwebtoken": "^9.0.2", "password": "~1.0"}}),
    "train.cfg": "[model]\nmax_tokens = 4096\npad_token = [PAD]\nkey_file = /etc/app/key\n",
    "accounts.csv": "username,email,password_changed\nann,a@a.example,2024-01-02\n",
    "audit.csv": "site,password\nbank,yes\nshop,no\n",
    "query.sql": "username, password, url\nfrom a, b, c\n",
    "deploy.sh": 'export API_TOKEN=$(cat /run/token)\nexport DB_PASSWORD="$1"\n',
    "strings.xml": "<resources><password>Password</password></resources>",
}
