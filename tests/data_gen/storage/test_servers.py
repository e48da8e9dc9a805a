"""The real clients against a server on loopback that answers as other services do."""

import http.server
import json
import threading
import urllib.parse

import pytest

from data_gen.base.errors import AccessDenied, TemporaryError
from data_gen.storage.bucket import BucketFolder
from tests.processes import TEST_FLAGS, lockstep, refusal


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        status, content = self.server.answer(self)
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """`server.answer(request)` gives the status and the body. The clients know of no other host."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.requests, made.url = [], f"http://127.0.0.1:{made.server_port}"
        (tmp_path / "keys").write_text(keys("first"))
        made.environment = {
            **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "STORAGE_EMULATOR_HOST"), made.url),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), ""),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys"),
            "AWS_CONFIG_FILE": str(tmp_path / "absent"),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json"),
            "NO_GCE_CHECK": "true",
            "no_proxy": "127.0.0.1",
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "LOCKSTEP_OUTAGE_SECONDS": "1",
        }
        for name, value in made.environment.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()


def keys(name):
    return f"[default]\naws_access_key_id = {name}\naws_secret_access_key = secret\n"


def s3_error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()


def careless_s3(files):
    """Stores whatever it is sent, whatever the condition."""

    def answer(request):
        url = urllib.parse.urlsplit(request.path)
        name = url.path.removeprefix("/lab/")
        if request.command == "PUT":
            files[name] = request.body
        elif request.command == "DELETE":
            del files[name]
        elif "list-type" in url.query:
            return 200, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
        elif name not in files:
            return s3_error(404, "NoSuchKey")
        return 200, files[name] if request.command == "GET" else b""

    return answer


@pytest.mark.parametrize("command", ["train --output_dir", "datagen --data_dir"])
@pytest.mark.parametrize("says_so", [False, True])
def test_a_server_without_conditional_writes_is_refused_before_anything_is_stored(server, corpus, command, says_so):
    stores = careless_s3(files := {})
    server.answer = lambda r: s3_error(501, "NotImplemented") if says_so and "If-None-Match" in r.headers else stores(r)
    flags = [*f"{command}=s3://lab/mine".split(), TEST_FLAGS, f"--train={corpus}/train"]
    assert "does not honour conditional writes" in refusal(*flags, env=server.environment)
    assert not files


def test_a_write_has_one_checksum_as_r2_demands(server):
    server.answer = careless_s3({})
    BucketFolder("s3://lab/mine").write("a", b"text")
    (request,) = server.requests
    assert [name.lower() for name in request.headers if "md5" in name.lower() or "checksum" in name.lower()] == [
        "content-md5"
    ]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (s3_error(400, "ExpiredToken"), "the credentials have expired. Renew them"),
        (s3_error(403, "RequestTimeTooSkewed"), "clock is too far from the server's. Set the clock"),
    ],
)
def test_an_expired_token_and_a_wrong_clock_are_retryable_and_named(server, answer, cause):
    server.answer = lambda _: answer
    assert cause in lockstep("inspect", "--data_dir=s3://lab/mine", env=server.environment, code=128).stderr
    with pytest.raises(TemporaryError, match=cause):
        BucketFolder("s3://lab/mine", patient=False).read("a")


def test_keys_that_were_renewed_meanwhile_are_taken_up(server, tmp_path):
    def answer(request):
        (tmp_path / "keys").write_text(keys("second"))
        return (200, b"text") if "second" in request.headers["Authorization"] else s3_error(400, "ExpiredToken")

    server.answer = answer
    assert BucketFolder("s3://lab/mine").read("a") == b"text"


TOKEN = 200, b'{"access_token": "token", "expires_in": 3600}'


@pytest.fixture
def google(server, tmp_path):
    """With a service account that gets its tokens from the server. Takes the answers for a token and for a file."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    text = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode()
    account = {"type": "service_account", "project_id": "lab", "client_email": "a@lab.example", "private_key": text}
    (tmp_path / "account.json").write_text(json.dumps(account | {"token_uri": f"{server.url}/token"}))

    def answering(token, file):
        server.answer = lambda request: token if request.path == "/token" else file

    return answering


def gcs_error(status, message):
    return status, json.dumps({"error": {"code": status, "message": message}}).encode()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (gcs_error(503, "Backend Error"), "the server answered 503"),
        (gcs_error(429, "Slow down"), "the server answered 429"),
        (gcs_error(502, "Bad Gateway"), "ProxyError"),
        (gcs_error(401, "Invalid Credentials"), "the credentials have expired"),
    ],
)
def test_a_failure_of_gcs_is_retryable_and_the_client_itself_tries_once(server, google, answer, cause, caplog):
    google(TOKEN, answer)
    with pytest.raises(TemporaryError, match=cause):
        BucketFolder("gs://lab/mine", patient=False).write("a", b"text")
    assert sum(request.path != "/token" for request in server.requests) == 1
    assert not caplog.text


@pytest.mark.parametrize(
    ("token", "error", "cause"),
    [
        ((503, b"{}"), TemporaryError, "the service that gives the credentials failed"),
        ((400, b'{"error": "invalid_grant", "error_description": "Check your iat and exp"}'), TemporaryError, "clock"),
        ((400, b'{"error": "invalid_grant", "error_description": "No account"}'), AccessDenied, "refused a token"),
    ],
)
def test_a_token_that_google_does_not_give_has_its_real_cause(google, token, error, cause):
    google(token, (200, b"text"))
    with pytest.raises(error, match=cause):
        BucketFolder("gs://lab/mine", patient=False).read("a")
    google(TOKEN, (200, b"text"))
    assert BucketFolder("gs://lab/mine").read("a") == b"text"


def test_a_token_service_that_hangs_up_is_retryable(server, google):
    google((0, b""), (200, b"text"))  # Not a status of HTTP.
    done = lockstep("inspect", "--data_dir=gs://lab/mine", env=server.environment, code=128)
    assert "gives the credentials failed" in done.stderr


def test_an_account_that_cannot_be_read_is_not_replaced_by_none(server):
    assert "no credentials were found" in refusal("inspect", "--data_dir=gs://lab/mine", env=server.environment)
    assert not server.requests
