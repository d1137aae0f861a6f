import bz2
import gzip

import pytest

from app.media.secret_files import secret_in
from tests import documents, files
from tests.secret_samples import BY_CONTENT, BY_NAME, CHROME, KEY, ONE_PASSWORD_ZIP, ORDINARY

SECRETS = [(kind, name, text) for kind, samples in BY_CONTENT.items() for name, text in samples.items()]
SAVED = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
}


@pytest.mark.parametrize(("kind", "name", "text"), SECRETS, ids=[name for _, name, _ in SECRETS])
def test_a_secret_is_told_however_it_is_named_and_saved(kind, name, text):
    found = {
        (form, each): secret_in(save(text), each)
        for form, save in SAVED.items()
        for each in (name, "notes.txt")
    }
    assert found == dict.fromkeys(found, kind)


@pytest.mark.parametrize("name", BY_NAME)
def test_a_name_tells_where_the_content_does_not(name):
    kind, text = BY_NAME[name]
    assert (secret_in(text.encode(), f"/home/{name}"), secret_in(text.encode(), "notes.txt")) == (kind, None)


@pytest.mark.parametrize("name", ORDINARY)
def test_what_only_resembles_a_secret_is_spared(name):
    found = {form: secret_in(save(ORDINARY[name]), name) for form, save in SAVED.items()}
    assert found == dict.fromkeys(SAVED)


@pytest.mark.parametrize("above", ["", "sep=;\n", "My logins;;;;\n;;;;\n"])
@pytest.mark.parametrize("delimiter", ";\t|")
def test_an_export_that_a_spreadsheet_has_saved_is_told(above, delimiter):
    assert secret_in((above + CHROME.replace(",", delimiter)).encode(), "a.csv") == "passwords"


def test_binary_secrets_are_told():
    assert secret_in(ONE_PASSWORD_ZIP, "backup.zip") == "passwords"
    assert secret_in(bytes.fromhex("03d9a29a67fb4bb5") + bytes(99), "vault") == "passwords"
    assert secret_in(bytes.fromhex("302e020100300506032b657004220420") + bytes(32), "a.der") == "private_key"
    assert secret_in(bytes.fromhex("308203213082020902") + bytes(800), "certificate.der") is None


def test_a_file_with_members_is_no_secret_itself():
    members = {"id_rsa": KEY.encode()}
    mail = f"MIME-Version: 1.0\nSubject: A key\n\n{KEY}".encode()
    for content in (
        documents.zipped(members),
        documents.tarred(members, ""),
        documents.tarred(members, "gz"),
        mail,
    ):
        assert secret_in(content, "old") is None
    assert secret_in(documents.zipped({"vault.1pux": ONE_PASSWORD_ZIP}), "old") is None
    assert secret_in(files.saved(files.photo(), "PNG"), "id_rsa") is None


@pytest.mark.parametrize(
    "content", [b"", b"\x1f\x8b\x08broken", b"BZh9broken", b"\xfd7zXZ\0cut", b"PK\x03\x04cut"]
)
def test_a_damaged_file_is_left_to_its_reader(content):
    assert secret_in(content, "prod.env") is None
