"""A real server process, with LibreTranslate's own client and a real browser."""

import contextlib
import dataclasses
import functools
import http.client
import json
import re
import shutil
import signal
import socket
import time
import urllib.error
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from libretranslatepy import LibreTranslateAPI

from app.config.serving import KEY_VARIABLE
from app.runs.directory import Run
from app.serving import connections, server
from app.translation.pipeline import Pipeline
from app.translation.results import Repair
from tests import browser, processes
from tests.processes import Running, lockstep, refusal, wait_for
from tests.untrained_runs import random_run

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
    assert [each["language"] for each in client.detect("Der Hund sieht die Katze.")] == ["de", "en"]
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
        assert requests.post(f"{url}/translate", **how).json()["translatedText"] == translation, how
    assert requests.post(f"{url}//translate", json=fields).json()["translatedText"] == translation
    assert requests.post(f"{url}/translate", data=fields | {"q": [line, "7"]}).json()["translatedText"][1] == "7"


def test_lists_lines_html_and_alternatives_keep_their_shape(url, expected):
    (one, first), (two, second), *_ = expected.items()
    found = post(url, q=[f" {one}\r\n\r\n{two}", "", one], source="auto", alternatives=5)
    assert found["translatedText"] == [f" {first}\r\n\r\n{second}", "", first]
    assert [each["language"] for each in found["detectedLanguage"]] == ["en"] * 3
    assert found["detectedLanguage"][0]["confidence"] > 50
    assert found["alternatives"][1] == []
    assert len({first, *found["alternatives"][2]}) == 3
    assert post(url, q=one, alternatives=1)["alternatives"] == found["alternatives"][2][:1]
    assert post(url, q=[]) == {"translatedText": []}
    page = '<p title="{}"><b>{}</b></p><pre>The dog.</pre>'.format
    assert post(url, q=page(one, two), format="html")["translatedText"] == page(first, second)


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


def upload(url, name, content, **fields):
    return requests.post(f"{url}/translate_file", data=ALLOWED | fields, files={"file": (name, content)})


def test_a_file_comes_back_as_translate_writes_it(url, trained, expected, tmp_path):
    one, two, *_ = expected
    files = {
        "ein März.po": f'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\nmsgid "{one}"\nmsgstr ""\n',
        "film.srt": f"\ufeff1\r\n00:00:01,000 --> 00:00:02,000\r\n{two}\r\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
        response = requests.get(upload(url, name, text.encode(), source="auto").json()["translatedFileUrl"])
        assert (
            response.content.decode()
            == lockstep("translate", f"--output_dir={trained}", f"--input={tmp_path / name}").stdout
        )
        assert response.headers["Content-Disposition"] == f"attachment; filename*=UTF-8''{urllib.parse.quote(name)}"
    assert requests.get(f"{url}/download_file/guess/film.srt").status_code == 404
    assert {".po", ".srt"} <= {*requests.get(f"{url}/frontend/settings").json()["supportedFilesFormat"]}


@pytest.mark.parametrize(
    ("name", "content", "status", "message"),
    [
        ("a.po", b'msgid "open', 400, "a.po"),
        ("a.txt", b"caf\xe9", 400, "a.txt"),
        ("a.docx", b"PK\x03\x04", 400, "file format not supported"),
        ("a.txt", b"a" * 3_000_000, 413, "the body exceeds the limit"),
        ("a.txt", b"a" * 300_000, 413, "exceeds text limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_translated_is_refused(url, name, content, status, message):
    response = upload(url, name, content)
    assert response.status_code == status
    assert message in response.json()["error"]


def translate_in(tab, text=None):
    """Returns the page's translation, or its message."""
    if text:
        tab.type("textarea", text)
    tab.click("button")
    wait_for(lambda: not tab.value("document.querySelector('button').disabled"))
    return tab.text("[role=alert]") or tab.text("output")


def typed(tab):
    return tab.value("document.querySelector('textarea').value")


def test_the_page_translates_and_shows_markup_as_text(url, expected, tmp_path):
    line, translation = next(iter(expected.items()))
    text = f'\n</textarea><script>document.title = "ran"</script><img src=x>\n{line}'
    with browser.tab(tmp_path) as tab:
        tab.call("Page.setBypassCSP", enabled=True)  # The policy would hide a fault of escaping.
        tab.load("Page.navigate", url=url)
        tab.type("input", "wrong")
        assert "The API key is wrong" in translate_in(tab, text)
        tab.type("input", f"{KEY} ")
        shown = translate_in(tab)
        assert shown == post(url, q=text)["translatedText"]
        assert "<script>" in shown
        assert shown.endswith(f"\n{translation}")
        assert typed(tab) == text
        assert tab.value("[document.title, document.scripts.length, document.images.length]") == [
            "English to German · Lockstep",
            1,
            0,
        ]


def test_the_page_counts_text_as_it_was_typed_and_keeps_what_is_too_long(url, tmp_path):
    with browser.tab(tmp_path) as tab:
        tab.narrow()
        tab.load("Page.navigate", url=url)
        tab.type("input", KEY)
        full = "\n" * 1500 + "😀" * 500  # More lines than one request may have.
        assert translate_in(tab, full) == full
        assert tab.text("#count") == "2,000 of 2,000 characters"
        assert "260,000 characters, and the limit is 2,000" in translate_in(tab, "dogs " * 52_000)
        assert typed(tab) == "dogs " * 52_000
        assert tab.cut_off("html, h1, textarea, input, output, [role=alert]") == []


def doubt_cats():
    """In the server's process: the model is unsure of a cat, and repairs a dog."""
    translate = Pipeline.n_best_segments

    def doubting(self, segments, *given, **named):
        return [
            [
                dataclasses.replace(
                    best,
                    confidence=0.25 if "cat" in segment.text else 0.9,
                    repairs=(Repair("inserted", "<b>"),) if "dog" in segment.text else (),
                )
            ]
            for segment, (best, *_) in zip(segments, translate(self, segments, *given, **named), strict=True)
        ]

    Pipeline.n_best_segments = doubting


def test_several_runs_share_a_server_and_its_page_never_loses_the_text(trained, expected, tmp_path):
    french = random_run(tmp_path / "fr", Run(trained).vocabulary, {"source_lang": "fra_Latn", "target_lang": "German"})
    running = Running("serve", f"--runs={trained}", f"--runs={french.path}", "--port=0", before=doubt_cats)
    running.until(lambda: "Ready" in running.text())
    url, ((one, first), (two, second), *_) = listening(running), expected.items()
    assert [(each["code"], each["targets"]) for each in LibreTranslateAPI(url).languages()] == [
        ("en", ["de"]),
        ("de", []),
        ("fr", ["de"]),
    ]
    found = post(url, q=[one, "Le chien voit un chat dans la rue."], source="auto")
    assert [each["language"] for each in found["detectedLanguage"]] == ["en", "fr"]
    assert found["translatedText"] == [
        first,
        post(url, q="Le chien voit un chat dans la rue.", source="fr")["translatedText"],
    ]

    with browser.tab(tmp_path) as tab:
        tab.load("Page.navigate", url=url)
        assert [translate_in(tab, one), translate_in(tab, two)] == [first, second]
        translate_in(tab, "The cat.\nThe man.\nThe dog.")
        assert tab.text("ul").splitlines() == ["Line 1: low confidence (0.25)", "Line 3: inserted: <b>"]
        assert tab.value("document.querySelectorAll('mark').length") == 2
        running.send(signal.SIGTERM)
        running.wait(-signal.SIGTERM)
        tab.value("document.querySelector('select').selectedIndex = 1")
        tab.value("document.querySelector('select').dispatchEvent(new Event('input', {bubbles: true}))")
        assert tab.text("h1") == "French to German"
        assert "Check that it is running" in translate_in(tab, "Un chat.")
        assert typed(tab) == "Un chat."
        tab.value("history.back()")
        wait_for(lambda: typed(tab) == two)
        assert (tab.text("h1"), tab.text("output")) == ("English to German", second)


def test_each_of_several_runs_gets_the_memory_of_its_own_language(trained, tmp_path):
    french = random_run(tmp_path / "fr", Run(trained).vocabulary, {"target_lang": "fr"})
    flags = ("serve", f"--runs={trained}", f"--runs={french.path}", "--port=0")
    stored = {"de": "Ein Wau.", "fr": "Un ouaf."}
    for language, text in stored.items():
        (tmp_path / f"{language}.tsv").write_text(f"The dog.\t{text}\n")
    assert "Put {lang} in the path" in refusal(*flags, f"--memory={tmp_path}/de.tsv")
    running = Running(*flags, f"--memory={tmp_path}/{{lang}}.tsv")
    running.until(lambda: "Ready" in running.text())
    for language, text in stored.items():
        found = post(listening(running), q="The dog.", target=language)
        assert (found["translatedText"], found["match"]["similarity"]) == (text, 1)


def test_a_memory_serves_texts_of_several_lines_and_a_file_serves_only_itself(trained, tmp_path):
    (tmp_path / "memory.po").write_text('msgid "The dog.\\nThe cat."\nmsgstr "Wau.\\nMiau."\n')
    running = Running("serve", f"--output_dir={trained}", "--port=0", f"--memory={tmp_path}/memory.po")
    running.until(lambda: "Ready" in running.text())
    url = listening(running)
    found = post(url, q="The dog.\nThe cat.\n")
    assert (found["translatedText"], found["match"]["similarity"]) == ("Wau.\nMiau.\n", 1)
    catalogue = b'msgid "The man."\nmsgstr "Der Kerl."\n\nmsgctxt "menu"\nmsgid "The man."\nmsgstr ""\n'
    assert requests.get(upload(url, "a.po", catalogue).json()["translatedFileUrl"]).text.count('"Der Kerl."') == 2
    assert post(url, q="The man.")["translatedText"] != "Der Kerl."


def work_for_ever(folder):
    """In the server's process: a long request ends only when it is dropped. Waits are short."""
    translate = Pipeline.n_best_segments

    def endless(self, segments, *given, advance, **named):
        try:
            while len(segments[0]) > 1000:
                (folder / "started").touch()
                advance(0)
                time.sleep(0.01)
        except Exception:
            (folder / "dropped").touch()
            raise
        return translate(self, segments, *given, advance=advance, **named)

    Pipeline.n_best_segments = endless
    connections._HEADER_SECONDS, connections._MOST_CONNECTIONS, server._FINISH_SECONDS = 3, 20, 1


def test_neither_silent_callers_nor_long_requests_hold_up_others(trained, expected, tmp_path):
    running = Running("serve", f"--output_dir={trained}", "--port=0", before=functools.partial(work_for_ever, tmp_path))
    running.until(lambda: "Ready" in running.text())
    url, (line, translation) = listening(running), next(iter(expected.items()))

    def ask_for_ever():
        (tmp_path / "started").unlink(missing_ok=True)
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        connection.request("POST", "/translate", json.dumps(PAIR | {"q": "dog " * 4000}))
        running.until((tmp_path / "started").exists)
        return connection

    long = ask_for_ever()
    silent = [socket.create_connection((long.host, long.port), processes.PATIENCE_SECONDS) for _ in range(60)]
    silent[-1].sendall(b"POST /translate HTTP/1.1\r\nHo")
    assert requests.get(f"{url}/healthz").ok
    assert post(url, q=line)["translatedText"] == translation
    for each in silent:
        with each, contextlib.suppress(ConnectionResetError):
            assert each.recv(1) == b""
    assert not (tmp_path / "dropped").exists()
    long.close()
    running.until((tmp_path / "dropped").exists)

    long = ask_for_ever()
    running.send(signal.SIGTERM)
    response = long.getresponse()
    assert (response.status, json.load(response)) == (503, {"error": "The server is stopping"})
    running.wait(-signal.SIGTERM)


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


def test_what_cannot_be_served_is_refused_before_the_model_loads(trained, tmp_path):
    flags = ("serve", f"--output_dir={trained}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Address already in use" in refusal(*flags, f"--port={taken.getsockname()[1]}")
    assert f"{KEY_VARIABLE} is empty" in refusal(*flags, "--port=0", env={KEY_VARIABLE: ""})
    assert "does not use --sampling" in refusal(*flags, "--port=0", "--sampling")
    assert f"Set {KEY_VARIABLE} to require a key, or give --public" in refusal(*flags, "--port=0", "--host=0.0.0.0")
    assert "both translate en to de" in refusal(*flags, f"--runs={shutil.copytree(trained, tmp_path / 'copy')}")
