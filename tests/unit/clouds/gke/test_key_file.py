import base64
import json

import pytest

from inference_operator.clouds.contract.errors import CloudError, Reason
from inference_operator.clouds.contract.provider import SecretValue
from inference_operator.clouds.gke.key_file import ServiceAccountKey, parse

PEM = "-----BEGIN PRIVATE KEY-----\nhush\n-----END PRIVATE KEY-----"
FIELDS = {
    "type": "service_account",
    "client_email": "a@b.example",
    "private_key_id": "1",
    "private_key": f"{PEM}\n",
}
TEXT = json.dumps(FIELDS, indent=2)


def read(data):
    return parse(SecretValue("google", "credentials", data))


def with_fields(**fields):
    return json.dumps(FIELDS | fields).encode()


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        f"\n{TEXT}\n\n".encode(),
        TEXT.replace("\\n", "\n").encode(),
    ],
    ids=["clean", "BOM", "UTF-16 and CRLF", "blank lines", "pasted"],
)
def test_a_key_reads_the_same_however_it_was_saved(data):
    assert read(data) == ServiceAccountKey("a@b.example", "1", PEM)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b" \n", "is empty"),
        (b"\x30\x82\x09\xff", "P12"),
        (base64.b64encode(TEXT.encode()), "base64"),
        (PEM.encode(), "not valid JSON (line 1, column 1)"),
        (b"[" * 100_000, "not valid JSON"),
        (b'["hush"]', "not a JSON object"),
        (with_fields(type="authorized_user"), "type authorized_user"),
        (with_fields(type="external_account"), "type external_account"),
        (with_fields(type=["hush"]), "lacks the type"),
        (with_fields(client_email=None), "has no client_email"),
        (with_fields(private_key="hush"), "not in PEM form"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_names_the_cause_and_the_secret_and_quotes_nothing(data, words):
    with pytest.raises(CloudError) as raised:
        read(data)

    problem = raised.value.problem
    assert problem.reason is Reason.CREDENTIALS_INVALID
    assert words in problem.message
    assert "Secret google" in problem.message
    assert "hush" not in problem.message
