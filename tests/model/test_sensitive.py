import json
import os
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firedrill.model.redaction import Redactor
from firedrill.model.secrets import MASK, Secrets
from firedrill.model.sensitive import is_sensitive_name, may_have_sensitive_name, secrets_in

S = "Zq8xT3vLm0PaW9kRu7Yc"
PEM = f"-----BEGIN PRIVATE KEY-----\n{S}\nAAAAB3NzaC1yc2E\n-----END PRIVATE KEY-----"


def masker(**variables):
    return Secrets(secrets_in(variables))


@pytest.mark.parametrize(
    "name",
    [
        "PGPASSWORD",
        "MYSQL_PWD",
        "DB_PASS",
        "SSHPASS",
        "GITHUB_PAT",
        "GOOGLE_CREDENTIALS",
        "APP_SECRETS",
        "AUTHTOKEN",
        "SSH_PASSPHRASE",
        "apikey",
        "credentials",
        "OPENAI_APIKEY",
        "NGROK_AUTHTOKEN",
        "clientSecret",
        "BASIC_AUTH",
        "STRIPE_KEY_LIVE",
        "DB_PASSWORD2",
        "HASH_SALT",
        "npm_config__authToken",
        "AWS_CREDS",
        "RABBIT_PW",
        "API_TOKENS",
        "GH_PAT_CLASSIC",
        "DB_PASS_PROD",
    ],
)
def test_a_variable_is_secret_by_its_name(name):
    assert masker(**{name: S}).mask_text(f"failed: {S}") == f"failed: {MASK}"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("SENTRY_DSN", f"https://{S}@o1.example/1", S),
        ("REMOTE", f"https://{S}:x-oauth-basic@git.example/r.git", S),
        ("DATABASE_URL", "postgresql+psycopg://app:p@ss/w0rd!@db:5432/app", "p@ss/w0rd!"),
        ("DATABASE_URL", f"postgres://app:{quote('p@ss w0rd!')}@db/app", "p@ss w0rd!"),
        ("BROKERS", f"redis://:first-one@a,redis://:{S}@b", S),
        ("MYSQL", f"app:{S}@tcp(db:3306)/app", S),
        ("ORACLE_DSN", f"scott/{S}@db:1521/orcl", S),
        ("PG_DSN", f"host=db user=app password={S} sslmode=require", S),
        ("PG_OPTIONS", "host=db password='two long words' user=app", "two long words"),
        ("JDBC_URL", f"jdbc:postgresql://db/x?user=a&password={S}&ssl=true", S),
        ("ODBC", f"Server=db;Uid=app;Pwd={{{S};x}};", S + ";x"),
        ("SQL", "Server=db;Password=two long words;User Id=app", "two long words"),
        ("REDIS", f"cache:6380,password={S},ssl=True", S),
        ("AZURE_STORAGE_CONNECTION_STRING", f"AccountName=a;AccountKey={S}==;EndpointSuffix=x", S + "=="),
        ("BLOB_URL", f"https://a.example/c?sv=2024&sig={S}%3D", S + "="),
        ("SLACK_WEBHOOK_URL", f"https://hooks.example/T0/B0/{S}", S),
        ("ALERTS", f"https://chat.example/api/webhooks/123/{S}", S),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer {S}", S),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"a=b,x-team={S}", S),
        ("CURL_ARGS", f"-H 'Authorization: Bearer {S}'", S),
        ("CLI_ARGS", f"--verbose --password {S} --name app", S),
        ("CLAUDE", f"sk-ant-{S}", f"sk-ant-{S}"),
        ("ALERTS", f"https://chat.example/bot1234567:{'aB3_' * 8}xyz/send", f"1234567:{'aB3_' * 8}xyz"),
        ("DB_PASS_PROD", "onlyletters", "onlyletters"),
        ("WALLET_MNEMONIC", "apple pear plum", "apple pear plum"),
        ("JAVA_OPTS", f"-Xmx1g -Ddb.password={S} -server", S),
        ("SERVICE_ACCOUNT", json.dumps({"type": "service_account", "private_key": PEM}), S),
        ("APP_PRIVATE_KEY", PEM, S),
        ("APP_PRIVATE_KEY", PEM.replace("\n", "\\n"), S),
        ("DEPLOY_KEY", PEM.replace("\n", "\r\n"), S),
    ],
)
def test_a_secret_inside_a_variable_is_masked_there_and_alone(name, value, secret):
    secrets = masker(**{name: value})
    assert secrets.mask_text(f"bad {secret}.") == f"bad {MASK}."
    assert secret not in secrets.mask_text(value)
    assert MASK in secrets.mask_text(value)


@pytest.mark.parametrize("value", ["postgres://app:hunter2@db/app", "Server=db;Password=hunter2;"])
def test_a_short_password_is_masked_where_it_stands_and_nowhere_else(value):
    secrets = masker(DATABASE=value)
    assert "hunter2" not in secrets.mask_text(value)
    assert secrets.mask_text("hunter2") == "hunter2"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PATH", "/usr/local/bin:/usr/bin"),
        ("PWD", "/home/ada/project"),
        ("OLDPWD", "/home/ada/project"),
        ("GIT_ASKPASS", "/usr/lib/git/askpass"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-XXa1b2c3d4/agent.1234"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/ada/key.json"),
        ("DB_PASSWORD_FILE", "/run/secrets/db"),
        ("SECRETS_BACKEND", "kubernetes"),
        ("PASSENGER_APP_ENV", "production"),
        ("PROXY_BYPASS", "example.com"),
        ("TOKENIZERS_CACHE", "/var/cache/tokenizers"),
        ("PGPASSWORD", "postgres"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/orders"),
        ("DATABASE_DSN", "postgres://orders_service@localhost/orders"),
        ("WEBHOOK_URL", "http://localhost:8000/webhooks/stripe-events"),
        ("PAGE_URL", "https://wiki.example/p/0123456789abcdef0123456789abcdef"),
        ("SIGNUP_URL", "https://shop.example:8443/join?email=ada@example.com&plan=business"),
        ("LS_COLORS", "rs=0:di=01;34:ln=01;36:*.key=00;90"),
    ],
)
def test_an_ordinary_variable_masks_nothing(name, value):
    assert list(secrets_in({name: value})) == []


def test_the_lines_around_a_key_stay():
    assert masker(APP_PRIVATE_KEY=PEM).mask_text("-----BEGIN PRIVATE KEY-----") == "-----BEGIN PRIVATE KEY-----"


def test_a_variable_that_is_replaced_is_masked_in_both_of_its_values(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "the-first-value")
    secrets = Secrets.of_environment({}).copy()
    os.environ["SHOP_TOKEN"] = "the-second-value"
    assert secrets.mask(["the-first-value", "the-second-value"]) == [MASK, MASK]


@pytest.mark.parametrize(
    "name",
    [
        "apikey",
        "APIKey",
        "x-api-key",
        "credentials",
        "authtoken",
        "accessToken",
        "db_pass",
        "smtpPass",
        "pass",
        "github_pat",
        "passphrase",
        "dsn",
        "clientSecrets",
        "connectionString",
        "signing_key",
        "password2",
        "refresh_tokens",
        "user_pwd",
    ],
)
def test_a_field_is_secret_by_its_name(name):
    assert Redactor(frozenset()).redact({name: S, "note": f"is {S}"}) == {name: MASK, "note": f"is {MASK}"}


@pytest.mark.parametrize(
    "name",
    [
        "passenger",
        "passengers",
        "path",
        "pattern",
        "patient",
        "pat_id",
        "passport",
        "boarding_pass",
        "pass_type",
        "passed",
        "compass",
        "bypass",
        "author",
        "auth_mode",
        "secretary",
        "tokenizer",
        "tokens",
        "key",
        "keys",
        "idempotency_key",
        "keyboard",
        "pwd",
        "connection",
    ],
)
def test_an_ordinary_field_stays(name):
    assert Redactor(frozenset()).redact({name: S}) == {name: S}


def test_the_password_of_a_url_in_any_field_is_masked():
    value = {"url": f"postgres://app:{S}@db/app", "link": "https://shop.example:8443/u/ada@example.com"}
    assert Redactor(frozenset()).redact(value) == value | {"url": f"postgres://app:{MASK}@db/app"}


WORDS = [
    "access",
    "api",
    "auth",
    "connection",
    "cookie",
    "db",
    "dsn",
    "github",
    "key",
    "keys",
    "pass",
    "pat",
    "pw",
    "pwd",
    "secret",
    "signing",
    "string",
    "token",
    "x",
    "2",
]


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3), st.sampled_from(["", "_", "-"]), st.booleans())
def test_the_quick_look_misses_no_sensitive_name(words, joint, titled):
    name = joint.join(word.title() if titled else word for word in words)
    assert may_have_sensitive_name(json.dumps({name: ""}).encode()) or not is_sensitive_name(name)
