"""A real server process, with LibreTranslate's own client and a real browser."""

import functools
import http.client
import json
import re
import signal
import socket
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from libretranslatepy import LibreTranslateAPI

from app.config.serving import KEY_VARIABLE
from app.translation.pipeline import Pipeline
from tests import browser, processes
from tests.processes import Running, lockstep, refusal, wait_for

KEY = "sésame & co"
PAIR = {"source": "en", "target": "de"}
ALLOWED = {**PAIR, "api_key": KEY}


def listening(running):
    running.until(lambda: "loading the model" in running.text())
    return re.search(r"http://127.0.0.1:\d+", running.text())[0]


@pytest.fixture(scope="module")
def url(trained):
    flags = ("--port=0", "--n_best=3", "--max_characters=2000", "--allow_origin=http://cat.test/")
    in_background = functools.partial(signal.signal, signal.SIGINT, signal.SIG_IGN)  # As a script's `&` starts it.
    running = Running("serve", f"--output_dir={trained}", *flags, env={KEY_VARIABLE: f"{KEY}\n"}, before=in_background)
    processes.STARTED.remove(running)
    try:
        running.until(lambda: "Ready" in running.text())
        yield listening(running)
        running.send(signal.SIGINT)
        assert len(running.wait(130).stderr.splitlines()) == 3  # No request left a word in the log.
    finally:
        running.send()


@pytest.fixture(scope="module")
def expected(trained, corpus):
    """What `translate` makes of each line of the dev set."""
    lines = (corpus / "dev.en").read_text(encoding="utf-8").splitlines()
    found = lockstep("translate", f"--output_dir={trained}", f"--input={corpus}/dev.en").stdout.splitlines()
    return dict(zip(lines, found, strict=True))


def post(url, **fields):
    response = requests.post(f"{url}/translate", json=ALLOWED | fields)
    assert response.status_code == 200, response.text
    return response.json()


def test_callers_of_the_real_client_at_once_get_what_translate_gives(url, expected):
    client = LibreTranslateAPI(url, KEY)
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda line: client.translate(line, "en", "de"), expected)) == list(expected.values())
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
    ]
    with pytest.raises(urllib.error.HTTPError, match="501"):
        client.detect("Der Hund.")
    for key, status in ((None, 400), ("sésame", 403)):
        with pytest.raises(urllib.error.HTTPError, match=str(status)):
            LibreTranslateAPI(url, key).translate("The dog.", "en", "de")


def test_parameters_may_come_in_any_form_that_clients_use(url, expected):
    line, translation = next(iter(expected.items()))
    fields = {"q": line, "source": "en-US", "target": "de_DE", "api_key": KEY, "format": "", "alternatives": "0"}
    for how in (
        {"json": fields},
        {"data": fields},
        {"params": fields},
        {"data": json.dumps(fields)},
        {"files": {name: (None, value) for name, value in fields.items()}},
        {"json": PAIR | {"q": line, "alternatives": None}, "params": {"api_key": KEY}},
    ):
        assert requests.post(f"{url}/translate", **how).json() == {"translatedText": translation}, how
    assert requests.post(f"{url}/translate", data=fields | {"q": [line, "7"]}).json()["translatedText"][1] == "7"


def test_lists_lines_html_and_alternatives_keep_their_shape(url, expected):
    (one, first), (two, second), *_ = expected.items()
    found = post(url, q=[f" {one}\r\n\r\n{two}", "", one], source="auto", alternatives=5)
    assert found["translatedText"] == [f" {first}\r\n\r\n{second}", "", first]
    assert found["detectedLanguage"] == [{"confidence": 0, "language": "en"}] * 3
    assert found["alternatives"][1] == []
    assert len({first, *found["alternatives"][2]}) == 3
    assert post(url, q=one, alternatives=1)["alternatives"] == found["alternatives"][2][:1]
    assert post(url, q=[]) == {"translatedText": []}
    page = '<p title="{}"><b>{}</b></p><pre>The dog.</pre>'.format
    assert post(url, q=page(one, two), format="html") == {"translatedText": page(first, second)}


def body(**fields):
    return {"json": ALLOWED | {"q": "The dog."} | fields}


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [
        (body(q=None), 400, "missing q parameter"),
        (body(q=["a", 1]), 400, "Expected `str`, got `int` - at `$.q[1]`"),
        (body(q="\ud800"), 400, "not a valid JSON object"),
        (body(source=None), 400, "missing source parameter"),
        (body(source="de"), 400, "de is not supported as the source. This server translates from en to de"),
        (body(target="klingon!"), 400, "klingon! is not supported"),
        (body(target=["de"]), 400, "got `array` - at `$.target`"),
        (body(format="pdf"), 400, "pdf format is not supported"),
        (body(format="html", q="a\n<!-- b"), 400, "q, line 2: a comment starts here and never ends"),
        (body(alternatives=-1), 400, "Expected `int` >= 0 - at `$.alternatives`"),
        (body(api_key="wrong"), 403, "Invalid API key"),
        (body(q=["a" * 1000, "b" * 1001]), 413, "(2001) exceeds text limit (2000)"),
        (body(q=[""] * 1001), 413, "(1001) exceeds text limit (1000)"),
        (body(other="a" * 50_000), 413, "the body exceeds the limit"),
        ({"data": iter([b"q=" + b"a" * 50_000])}, 413, "the body exceeds the limit"),
        ({"data": '{"q": "a",}'}, 400, "not a valid JSON object"),
        ({"data": '{"q": ' + "[" * 20_000}, 400, "not a valid JSON object"),
        ({"json": ["a"]}, 400, "not a valid JSON object"),
        ({"data": "q=caf%E9"}, 400, "not UTF-8"),
        ({"data": "a", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}, 400, "multipart"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_a_status_and_a_message(url, how, status, message):
    response = requests.post(f"{url}/translate", **how)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_only_the_allowed_web_site_may_read_answers(url):
    for origin, allowed in (("http://cat.test", "http://cat.test"), ("http://dog.test", None)):
        response = requests.get(f"{url}/frontend/settings", headers={"Origin": origin})
        assert response.headers.get("Access-Control-Allow-Origin") == allowed
        assert {"charLimit": 2000, "keyRequired": True}.items() <= response.json().items()
    assert requests.get(f"{url}/translate").json() == {"error": "Method Not Allowed"}


def test_the_page_translates_and_shows_markup_as_text(url, expected, tmp_path):
    line, translation = next(iter(expected.items()))
    text = f'\n</textarea><script>document.title = "ran"</script><img src=x>\n{line}'
    with browser.tab(tmp_path) as tab:
        tab.call("Page.setBypassCSP", enabled=True)  # The policy would hide a fault of escaping.
        tab.load("Page.navigate", url=url)
        tab.type("textarea", text)
        tab.type("input", '"><script>document.title = "ran"</script>')
        tab.click("button")
        assert tab.value("document.querySelector('[role=alert]').innerText") == "Invalid API key"
        assert tab.value("document.scripts.length") == 0
        tab.type("input", KEY)
        tab.click("button")
        shown = tab.value("document.querySelector('output').innerText")
        assert shown == post(url, q=text)["translatedText"]
        assert "<script>" in shown
        assert shown.endswith(f"\n{translation}")
        assert tab.value("document.querySelector('textarea').value") == text
        assert tab.value("[document.title, document.scripts.length, document.images.length]") == [
            "English to German · Lockstep",
            0,
            0,
        ]


def hold_loading(until):
    """In the server's process: the model starts to load only once that file exists."""
    start = Pipeline.start
    Pipeline.start = lambda *given, **named: wait_for(until.exists) or start(*given, **named)


def test_it_is_healthy_once_warm_bounds_its_queue_and_finishes_requests_on_sigterm(trained, expected, tmp_path):
    flags = (f"--output_dir={trained}", "--port=0", "--max_queued_characters=20000")
    running = Running("serve", *flags, before=functools.partial(hold_loading, tmp_path / "go"))
    url = listening(running)
    response = requests.get(f"{url}/healthz")
    assert (response.status_code, response.json()) == (503, {"error": "The model is still loading"})
    (tmp_path / "go").touch()
    running.until(lambda: requests.get(f"{url}/healthz").ok)

    # While the server is paused, the requests arrive whole. Together they are too much for the queue.
    lines = (list(expected) * 100)[: 19_000 // max(map(len, expected))]
    connections = [http.client.HTTPConnection(url.removeprefix("http://")) for _ in range(4)]
    running.send(signal.SIGSTOP)
    for connection in connections:
        connection.request("POST", "/translate", json.dumps(PAIR | {"q": lines}))
    running.send(signal.SIGCONT)
    refused = connections[-1].getresponse()
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    running.send(signal.SIGTERM)
    assert json.load(connections[0].getresponse())["translatedText"] == [expected[line] for line in lines]
    assert "Warning" not in running.wait(-signal.SIGTERM).stderr


def test_what_cannot_be_served_is_refused_before_the_model_loads(trained):
    flags = ("serve", f"--output_dir={trained}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Address already in use" in refusal(*flags, f"--port={taken.getsockname()[1]}")
    assert f"{KEY_VARIABLE} is empty" in refusal(*flags, "--port=0", env={KEY_VARIABLE: ""})
    assert "takes no --sampling" in refusal(*flags, "--port=0", "--sampling")
