"""Which text is a credential, and which only looks like one."""

import json
import random
import re
import sysconfig
from base64 import b64encode
from pathlib import Path

import pytest
from msgspec import msgpack
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from benchmarks.redaction import ordinary_files
from spanfold.config.redaction import Redaction
from spanfold.ingest.batch import read_batch
from spanfold.mapping.redaction.credentials import find_credentials, without_credentials
from spanfold.mapping.redaction.formats import FORMATS
from spanfold.mapping.redaction.redactor import Redactor
from spanfold.otlp.envelope import Origin
from spanfold.otlp.signals import TRACES
from tests.support.folding import KNOWN
from tests.support.otlp import Trace, traces
from tests.support.samples import sample_of

chance = random.Random(11)


def made_up(pattern):
    return sample_of(pattern, chance)


BASE64 = made_up("[A-Za-z0-9]{9}/[A-Za-z0-9]{12}[+][A-Za-z0-9]{17}")
HEX, UUID = made_up("[0-9a-f]{32}"), made_up("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
JWT = made_up(r"eyJ[\w-]{33}\.eyJ[\w-]{60}\.[\w-]{43}")
KEY_LINES = [made_up("[A-Za-z0-9+/]{64}") for _ in range(4)] + ["Zm9vYg=="]
PEM = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"])

# The secret stands between « and ».
SECRETS = [
    f"AWS_SECRET_ACCESS_KEY=«{BASE64}»\nAWS_REGION=us-east-1",
    f"[default]\naws_secret_access_key = «{BASE64}»\naws_session_token = «{BASE64 * 9}==»\n",
    f"export AWS_SESSION_TOKEN='«{BASE64 * 9}»'",
    f"{{'SecretAccessKey': '«{BASE64}»', 'Expiration': 'soon'}}",
    f"Access key ID,Secret access key\n«{made_up('AKIA[A-Z2-7]{16}')},{BASE64}»",
    f"https://example.test/v1/models?key=«{made_up('AQ.Ab8RN6[A-Za-z0-9_-]{44}')}»&alt=sse",
    f"AWS_BEARER_TOKEN_BEDROCK=«{made_up('ABSK[A-Za-z0-9+/]{128}')}=»",
    f"git clone https://«{made_up('ghp_[A-Za-z0-9]{36}')}»@example.test/a.git",
    f"Use «{made_up('xoxb-[0-9]{12}-[0-9]{13}-[A-Za-z0-9]{24}')}».",
    f"stripe.api_key = '«{made_up('sk_live_[A-Za-z0-9]{24}')}»'",
    f"Its key is «{made_up('sk-[0-9a-f]{32}')}», I think",
    f"/callback#access_token=«{JWT}»&expires_in=60",
    f"«{PEM}»\nand more",
    "«" + PEM.replace("\n", "\\n") + "»\\n",
    "   1\t«" + "\n   2\t".join(PEM.splitlines()) + "»",
    f"«{PEM[:120]}»",
    "DATABASE_URL=postgresql://app:«s3cr3t»@db.test:5432/app",
    "redis://:«p@ss/w0rd+»@cache:6379/0 and mongodb+srv://u:«swordfish»@c.test",
    "Server=db;User Id=sa;Password=«Tr0ub4dor&3»;Encrypt=true",
    "host=db user=app password=«hunter2» dbname=app",
    "/login?user=a&password=«swordfish»&next=/",
    "DB_PASSWORD=«swordfish»\nPGPASSWORD=«a(b$c»\nSMTP_PASS=«letmein»",
    "    POSTGRES_PASSWORD: «swordfish»\n    password: «Xk9#mQ2$vL»\n",
    '- name: DB_PASSWORD\n  value: "«swordfish»"',
    'connect(user="app", password="«correct horse battery staple»", port=1)',
    'password: str = "«Pa$$w0rd!»"',
    "os.environ['CLIENT_SECRET'] = '«my-very-own-value»'",
    f"client_id=shop&client_secret=«{made_up('[a-z]{3}8Q~[A-Za-z0-9_.~-]{34}')}»&scope=all",
    "Your new password: «Winter2026!», please change it",
    "<password>«hunter2»</password>",
    "mysql --password=«hunter2» && curl -s -u admin:«hunter2» https://example.test",
    f"api_key={'«' + BASE64}»",
    f"x-api-key: «{HEX}»\r\nOcp-Apim-Subscription-Key: «{HEX}»",
    f"AccountName=a;AccountKey=«{BASE64}==»;EndpointSuffix=test",
    f"SECRET_KEY = '«{made_up('django-insecure-[a-z0-9]{20}')}#x(y!»'",
    f"MY_SERVICE_TOKEN=«{UUID}»",
    f"Authorization: Bearer «{BASE64}»",
    f"authorization: «{HEX}»",
    "Authorization: Basic «dXNlcjpwYXNz»",
    f"headers = [(b'x-api-key', b'«{HEX}»')]",
    f"Cookie: «theme=dark; session={HEX}»\r\nHost: a",
    f"+OPENAI_KEY=«{made_up('sk-proj-[A-Za-z0-9_-]{80}')}»",
]
ORDINARY = [
    "Order: 1 cookie, qty=3, milk=2, deliver to 5 Main St",
    "def f(cookie, timeout=30, retries=3):",
    "Prior authorization: Basic coverage applies",
    "Prior authorization: Bearer must sign the form",
    "Authorization: Token holders vote; authorization: approved-2026",
    "api_key = base64.b64decode(x)",
    "id, api_key, created_at_utc_iso8601",
    '["api_key", "created_at_utc_iso8601", "password", "email"]',
    "/jobs/sk-hynix-engineer-5f3a9c2b7d1e4f6a8b0c",
    "/jobs/sk-Hynix-Senior-Engineer-5f3a9c2b7d1e4f6a8b0c and sk-proj-manager-seoul-2026-full-time",
    "A risk-assessment-framework-for-2026-and-beyond by the bearer of bad news",
    "Set api_key=os.environ.get_the_value or sk-learn-is-a-library-for-python-3",
    "client = Client(api_key=settings.openai_api_key_v2, password=password, token=self.oauth2_token)",
    "class User:\n    password: str\n    secret: SecretStr\n    API_KEY: Optional[str] = None",
    "if password == expected1 or password != other:\n    password = getpass.getpass()",
    'password = input("Password: ")\nprint("Password: " + mask, "token:", count)',
    "OPENAI_API_KEY=your-api-key-here\nDB_PASSWORD=${DB_PASSWORD}\nTOKEN=$(cat file)\nPASSWORD=\nKEY=sk-"
    + "x" * 40,
    "Authorization: Bearer <token>, or 'Authorization': f'Bearer {key}', or \"Bearer $API_KEY\"",
    "postgresql://user:password@host/db, mysql://u:${PW}@h, http://host:8080/@me and ssh://git@host:22/a",
    "Forgot your password: click here. The secret: patience. Password: must have 8 characters.",
    "cookie: flour=200g, sugar=100g",
    "PWD=/home/app/project2\nOLDPWD=/var/lib/x86_64\nprivate_key=/etc/ssl/private/server.key",
    f"next_page_token={BASE64}&cache_key={HEX}&commit={HEX}",
    'if line.startswith("-----BEGIN PRIVATE KEY-----"):\n    return "-----END PRIVATE KEY-----"',
    '{"cookie": "chocolate chip", "authorization": "approved", "api_key": "missing"}',
    '{"password": "must be at least 8 characters", "token": "antidisestablishment", "secret": true}',
    '{"type": "object", "properties": {"password": {"type": "string"}}, "required": ["user", "password"]}',
    b64encode(chance.randbytes(300_000)).decode(),
]


def stored(**attributes):
    return read_batch(TRACES, traces(Trace(bytes(range(16))).tool(1, attributes=attributes)), KNOWN).records[
        0
    ]


def short(text):
    return text[:40]


@pytest.mark.parametrize("marked", SECRETS, ids=short)
def test_a_secret_is_masked_whole_and_nothing_beside_it(marked):
    text, masked = re.sub("[«»]", "", marked), re.sub("«[^»]*»", "[REDACTED]", marked)
    assert without_credentials(text) == masked
    assert without_credentials(masked) == masked
    assert stored(result=text) == stored(result=masked)
    nested = stored(result=json.dumps({"result": json.dumps([text])}))
    for secret in re.findall("«([^»]*)»", marked):
        assert json.dumps(json.dumps(secret[-12:])[1:-1])[1:-1].encode() not in nested.payload


@pytest.mark.parametrize(
    "fields",
    [
        {"password": "swordfish"},
        {"password": "correct horse battery staple"},
        {"newPassword": 48151623},
        {"client_secret": "swordfish"},
        {"access_token": BASE64},
        {"refreshToken": UUID},
        {"name": "DB_PASSWORD", "value": "swordfish"},
        {"Cookie": "id=7; b=2"},
        {"headers": [["x-api-key", HEX]]},
    ],
    ids=str,
)
def test_a_field_is_masked_by_its_name_in_json_and_in_a_map(fields):
    secret = str([*fields.values()][-1]).strip("[]'").rpartition("'")[2].encode()
    forms = [json.dumps(fields), json.dumps([json.dumps(fields)]), str(fields), json.dumps(fields)[:-1]]
    for form in forms + ([fields] if len(fields) == 1 and "headers" not in fields else []):
        assert secret not in stored(arguments=form).payload, form


@pytest.mark.parametrize("text", ORDINARY, ids=short)
def test_ordinary_text_keeps_its_bytes(text):
    assert without_credentials(text) == text
    span = Trace().tool(1, attributes={"result": text, "again": json.dumps([text]), "order.cookie": "oat"})
    assert read_batch(TRACES, traces(span), KNOWN).records[0].payload == span.SerializeToString()


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"private-key"}))
def test_each_format_is_found_in_a_sentence(name):
    for start in FORMATS[name]["starts"]:
        rests = (made_up(FORMATS[name]["rest"]) for _ in range(500))
        key = next(
            start + rest
            for rest in rests
            if re.compile(FORMATS[name]["rest"]).fullmatch(start + rest, len(start))
        )
        assert key[-8:] not in without_credentials(f"It is {key} now.")


def test_nothing_is_masked_in_pythons_own_library():
    files = list(ordinary_files(Path(sysconfig.get_path("stdlib"))))
    texts = (file.read_text(errors="replace") for file in files)
    assert len(files) > 500
    assert [text[start:end] for text in texts for start, end in find_credentials(text)] == []


@pytest.mark.parametrize("padding", [0, 70_000])
@pytest.mark.parametrize(
    "document",
    [
        '{"c": "ghp_SECRET", "c": "x", "messages": [PADDING]}',
        '{"messages": [{"content": "ghp_SECRET"}], "messages": [PADDING]}',
        '[PADDING, {"a": {"password": "SECRET"}, "a": 1}]',
        '[PADDING, {"c": "\\u0067hp\\u005fSECRET"}]',
    ],
)
def test_neither_a_repeated_key_nor_an_escaped_letter_hides_a_credential(document, padding):
    secret, redactor = "aB3dE5fG7h" * 3 + "123456", Redactor(Redaction())
    text = document.replace("PADDING", json.dumps({"content": "x" * padding})).replace("SECRET", secret)
    span = Trace().tool(1, attributes={"gen_ai.tool.call.result": text})
    assert secret.encode() not in redactor.span(span, span.SerializeToString(), Origin({}, ""))
    span = Trace().tool(1, attributes={"result": '{"key": "\\ud83d", "key": "b", "n": "\\u0067"}'})
    assert redactor.span(span, payload := span.SerializeToString(), Origin({}, "")) == payload


def masked_bytes(attributes, redaction=None):
    span = Trace().tool(1, attributes=attributes)
    redactor = Redactor(redaction or Redaction())
    redactor.span(span, span.SerializeToString(), Origin({}, ""))
    return span.attributes[-1].value.bytes_value


@pytest.mark.parametrize(("name", "secret"), [("password", "hunter2-Xq"), ("note", "ghp_" + "aB3dE5fG7" * 4)])
@pytest.mark.parametrize("attribute", ["_llmobs", "acme.state"])
def test_messagepack_is_masked_and_stays_messagepack(attribute, name, secret):
    packed = msgpack.encode({"meta": {"arguments": {name: secret, "n": 7}}})
    masked = {"meta": {"arguments": {name: "[REDACTED]", "n": 7}}}
    assert msgpack.decode(masked_bytes({attribute: packed})) == masked


def test_other_bytes_lose_a_credential_and_nothing_else():
    data = b"\x89PNG\xff 1234 %s \xfe"
    kept = masked_bytes({"file": data % (b"ghp_" + b"aB3dE5fG7" * 4)}, Redaction(patterns=(r"\d+",)))
    assert kept == data % b"[REDACTED]"


def test_a_credential_is_masked_in_the_fields_that_are_no_attributes():
    secret, redactor = made_up("ghp_[A-Za-z0-9]{36}"), Redactor(Redaction(patterns=(r"\d+",)))
    scope = {"name": f"langchain4j {secret}", "version": f"1.2 {secret}"}
    url = f"https://example.com/?key={secret}"
    origin = ResourceSpans(schema_url=url, scope_spans=[{"scope": scope, "schema_url": url}])
    masked = redactor.origin(origin.SerializeToString())
    assert secret.encode() not in masked
    assert ResourceSpans.FromString(masked).scope_spans[0].scope.name == "langchain4j [REDACTED]"
    span = Span(trace_state=f"a={secret}", links=[{"trace_state": f"a={secret}"}])
    assert secret.encode() not in redactor.span(span, span.SerializeToString(), Origin({}, ""))
