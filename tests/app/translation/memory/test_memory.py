"""A pipeline with memories. Its engine writes MT, and notes the match that it was shown."""

import dataclasses
import gzip
import logging
import os
import stat

import pytest

from app.api import Model
from app.commands import translate
from app.config.settings import Settings
from app.runs.checkpoints import weights_sha256
from app.runs.record import Confidence
from app.runs.trained_model import TrainedModel
from app.translation import pipeline
from app.translation.memory import files
from app.translation.memory.entries import Entries
from app.translation.pipeline import Pipelines
from app.translation.results import Match
from data_gen.base.errors import UserError
from data_gen.download import demo
from data_gen.vocabulary.sentence_piece import learn
from tests.fake_engines import DogsToCats
from tests.untrained_runs import empty_run

HEADER = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n"Language: de\\n"\n\n'
FIT = Confidence("", weights_sha256({}), {"en to de": {"constant": -1.0, "recalled": 3.0, "near_similarity": 2.0}})


class Noting(DogsToCats):
    def __init__(self, vocabulary):
        super().__init__(vocabulary)
        self.shown = {}

    def search(self, sources, seeds, advance):
        ends = [[*ids, self.vocabulary.eos_id].index(self.vocabulary.eos_id) for ids in sources]
        for ids, end in zip(sources, ends, strict=True):
            source, match = self.vocabulary.decode([ids[:end], ids[end + 2 :]])
            self.shown[source] = match or None
        return super().search([ids[:end] for ids, end in zip(sources, ends, strict=True)], seeds, advance)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """`model(*memories, **flags)`, where a memory is a list of pairs, or a file's name and text."""
    vocabulary = learn(["the big dog sees a cat"] * 9, 300, [], threads=1)
    engine = Noting(vocabulary)
    monkeypatch.setattr(pipeline, "load_engine", lambda *_: engine)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def make(*memories, run=None, fit=None, **flags):
        paths = []
        for number, each in enumerate(memories):
            name, text = each if isinstance(each, tuple) else (f"{number}.tsv", table(each))
            paths.append(tmp_path / name)
            paths[-1].write_bytes(text if isinstance(text, bytes) else text.encode())
        stored = empty_run(tmp_path / "run", vocabulary, {"with_matches": 0.5} | (run or {}), confidence=fit)
        owner = Pipelines([TrainedModel(stored, None, {})], Settings({"memory": tuple(map(str, paths)), **flags}))
        made = owner.chosen()
        made.shown, made.owner = engine.shown, owner
        return made

    return make


def table(pairs):
    return "source\ttarget\n" + "".join(f"{source}\t{target}\n" for source, target in pairs)


def best(model, line):
    return model.n_best([line])[0][0]


def translated_document(model, text, tmp_path, monkeypatch, name="in.po", **flags):
    (tmp_path / name).write_text(text)
    monkeypatch.setattr(Pipelines, "open", lambda _: model.owner)
    translate.run(Settings({"input": str(tmp_path / name), "output": str(tmp_path / f"out-{name}"), **flags}))
    return (tmp_path / f"out-{name}").read_text()


@pytest.mark.parametrize(
    ("source", "target", "new", "expected"),
    [
        ("AutoCorrect FILE", "AutoKorrektur  DATEI", "AutoCorrect FILE", "AutoKorrektur  DATEI"),
        ("_Top:", "O_ben:", "_Top:", "O_ben:"),
        ("...", "…", "...", "…"),
        ("Café  open", "Lokal offen", " Cafe\u0301 open", "Lokal offen"),
        ("_Top:", "O_ben:", "Top:", "Oben:"),
        ("Save as", "Speichern unter", "&Save as", "&Speichern unter"),
        ("~Print", "~Drucken", "_Print", "_Drucken"),
        ("Page 1 of 12", "Seite 1 von 12", "Page 12 of 30", "Seite 12 von 30"),
        ("_Level 2", "E_bene 2", "_Level 3", "E_bene 3"),
        ("Copy {0} to {1}", "{0} nach {1} kopieren", "Copy %s to %d", "%s nach %d kopieren"),
        ("Up to 2.5 cm", "Bis 2,5 cm", "Up to 3.25 cm", "Bis 3,25 cm"),
        ("Version 2.5", "Fassung 2.5", "Version 3.1", "Fassung 3.1"),
        ("Copy %1 to %2", "Nach %2 wird %1 kopiert", "Copy {a} to {b}", "Nach {b} wird {a} kopiert"),
        ("Open <b>it</b> now", "<b>Es</b> öffnen", "Open <i>it</i> now", "<i>Es</i> öffnen"),
    ],
)
def test_an_exact_match_needs_no_model_and_takes_the_new_spans(model, source, target, new, expected):
    own = model([(source, target)], run={"with_matches": 0})
    found = best(own, new)
    assert (found.text, found.match, own.shown) == (expected, Match(source, target, 1.0), {})


@pytest.mark.parametrize(
    ("language", "source", "target", "new"),
    [
        ("de", "Wait 2 days here", "Zwei Tage warten", "Wait 3 days here"),
        ("de", "Page 2 of 2 here", "Seite 2 von 2", "Page 2 of 3 here"),
        ("de", "Step 2 of the work", "Schritt 2 von Teil 2", "Step 3 of the work"),
        ("de", "The price is now 2.5 euros", "Es kostet 2,5 Euro", "The price is now 1,234.56 euros"),
        ("de", "Show at most 500 rows", "Höchstens 500 Zeilen", "Show at most 1,048,576 rows"),
        ("de", "It starts at 9:30 AM", "Es beginnt um 9:30 Uhr", "It starts at 12:30 AM"),
        (
            "de",
            "Remove %1$s from the folder %2$d now",
            "Aus %2$d jetzt %1$s entfernen",
            "Remove %s from the folder %d now",
        ),
        ("de", "Replace {0} with the new value {1}", "Den Wert {1} statt {0}", "Replace %s with the new value %s"),
        ("de", "Set the filename", "Dateinamen setzen", "Set the file_name"),
        ("fr", "Page number", "Numéro de page", "Page number:"),
        (
            "de",
            "<b>The old</b> rows and <b>columns</b>",
            "<b>Alte</b> Zeilen und <b>Spalten</b>",
            "The old rows and columns",
        ),
        ("pl", "Delete 2 files", "Usuń 2 pliki", "Delete 5 files"),
        ("de", "Delete the row", "Zeile löschen", "Delete the row?"),
    ],
)
def test_what_cannot_be_carried_over_surely_is_a_near_match(model, language, source, target, new):
    own = model([(source, target)], run={"target_lang": language})
    assert best(own, new).match.similarity < 1
    assert any(own.shown.values())


@pytest.mark.parametrize(
    ("source", "target", "new", "expected"),
    [
        ("<span>Opens the file.</span>", "<span>Öffnet die Datei.</span>", "Opens the file.", "Öffnet die Datei."),
        ("Opens the file.", "Öffnet die Datei.", "<p><i>Opens the file.</i></p>", "<p><i>Öffnet die Datei.</i></p>"),
        ("Page Number", "Seitenzahl", "Page _number:", "_Seitenzahl:"),
        ("Save page 2 as...", "Seite 2 speichern unter…", "Save page 3 as", "Seite 3 speichern unter"),
    ],
)
def test_the_same_words_in_another_frame_need_no_model(model, source, target, new, expected):
    found = best(model([(source, target)], run={"with_matches": 0}), new)
    assert found.text == expected
    assert 0.75 < found.match.similarity < 1


def test_an_exact_match_that_lacks_a_placeholder_is_returned_with_a_remark(model):
    found = best(model([("Could not open %s", "Fehler beim Öffnen")]), "Could not open %s")
    assert (found.text, [repair.kind for repair in found.repairs]) == ("Fehler beim Öffnen", ["unmatched"])


def test_only_a_model_that_was_trained_with_matches_is_shown_the_nearest(model):
    memory = [("the dog sees a big house", "fern"), ("the big dog sees a house", "nah"), ("quite another", "nie")]
    guided = model(memory)
    found = guided.n_best(["the big dog sees a tree", "", "the cat"])
    assert [each.match and each.match.target for (each,) in found] == ["nah", None, None]
    assert guided.shown == {"the big dog sees a tree": "nah", "the cat": None}
    plain = model(memory, run={"with_matches": 0})
    assert best(plain, "the big dog sees a tree").match is plain.shown["the big dog sees a tree"] is None


def test_a_later_entry_or_memory_wins_and_a_changed_file_is_read_again(model, tmp_path):
    own = model([("_Save", "_Alt"), ("Row", "Reihe"), ("Row", "Zeile")], [("Save", "Sichern")])
    assert own.translate(["_Save", "~Save", "Row"]) == ["_Alt", "~Sichern", "Zeile"]
    (tmp_path / "1.tsv").write_text(table([("Row", "Tabellenzeile")]))
    assert own.translate(["~Save", "Row"]) == ["~Alt", "Tabellenzeile"]


@pytest.mark.parametrize("damage", [b"source\ttarget\nRow\tZeile\nCell\t\xff\n", None])
def test_a_memory_that_turns_unreadable_serves_nothing_until_it_is_mended(model, tmp_path, damage):
    own, file = model([("Row", "Reihe")]), tmp_path / "0.tsv"
    file.write_bytes(damage) if damage else file.unlink()
    for _ in range(2):
        with pytest.raises(UserError, match=r"a memory has changed, and cannot be used now: .*0\.tsv"):
            own.translate(["Row"])
    file.write_text(table([("Row", "Zeile")]))
    assert own.translate(["Row"]) == ["Zeile"]


def test_the_space_after_the_comma_of_a_typed_table_is_no_part_of_a_translation(model, tmp_path):
    own = model([("Row", "Reihe")])
    (tmp_path / "0.tsv").write_text("source, target\nRow, Zeile\nCell, Zelle\n")
    assert own.translate(["Row", "Cell"]) == ["Zeile", "Zelle"]


def test_a_memory_serves_the_way_back_too(model):
    own = model([("Row", "Zeile")], run={"both_directions": True})
    assert (own.translate(["Row"]), Model(own.owner).translate(["Zeile"], "2en")) == (["Zeile"], ["Row"])


def test_an_entry_with_line_breaks_gives_a_line_one_line(model):
    own = model(("m.po", HEADER + 'msgid "One two"\nmsgstr "Eins\\nzwei"\n'))
    assert own.translate(["One two"]) == ["Eins zwei"]


def test_a_catalogue_takes_each_context_its_own_units_and_whole_entries(model, tmp_path, monkeypatch, caplog):
    def entry(context, source, target=""):
        return f'msgctxt "{context}"\nmsgid "{source}"\nmsgstr "{target}"\n\n'

    old = (
        entry("verb", "Open", "Öffnen")
        + entry("state", "Open", "Offen")
        + entry("x", "A.\\nB.\\n", "Eins.\\n\\nZwei.\\n")
    )
    old += "#, fuzzy\n" + entry("x", "the dog", "unsicher")
    new = entry("verb", "Open") + entry("x", "A.\\nB.\\n") + entry("x", "the dog") + entry("other", "Open")
    new += entry("a", "Row 2", "Zeile 2") + entry("a", "Row 3")
    caplog.set_level(logging.INFO)
    written = translated_document(model(("old.po", HEADER + old)), HEADER + new, tmp_path, monkeypatch)
    targets = [
        each.partition("msgstr ")[2].replace('"\n"', "").strip('"\n') for each in written.strip().split("\n\n")[1:]
    ]
    assert targets == ["Öffnen", "Eins.\\n\\nZwei.\\n", "the cat", "Offen", "Zeile 2", "Zeile 3"]
    rows = [message.split() for message in caplog.messages]
    assert all(row in rows for row in (["100%", "3", "5"], ["95-99%", "1", "1"], ["no", "match", "1", "2"]))


def test_an_exact_match_gets_the_pages_own_tags(model, tmp_path, monkeypatch):
    own = model([("Read <a>the help</a> first", "Erst <a>die Hilfe</a> lesen")])
    page = '<p>Read <a href="x.html">the help</a> first</p>'
    assert (
        translated_document(own, page, tmp_path, monkeypatch, "in.html")
        == '<p>Erst <a href="x.html">die Hilfe</a> lesen</p>'
    )


def test_an_exact_match_gets_xliffs_own_codes(model, tmp_path, monkeypatch):
    bold = '<bpt id="1">&lt;b&gt;</bpt>OK<ept id="1">&lt;/b&gt;</ept>'
    name = '<ph id="2">%s</ph>'
    text = (
        '<xliff version="1.2"><file source-language="en" target-language="de"><body>'
        f'<trans-unit id="1"><source>Press {bold} for {name} now</source></trans-unit></body></file></xliff>'
    )
    own = model([("Press <b>OK</b> for %s now", "Für %s jetzt <b>OK</b> drücken")])
    assert f">Für {name} jetzt {bold} drücken<" in translated_document(own, text, tmp_path, monkeypatch, "in.xlf")


def test_confidence_needs_a_fit_for_these_weights(model):
    assert best(model(fit=FIT), "the dog").confidence == 0.269
    assert best(model([("the dog", "der Hund")], fit=FIT), "the dog").confidence == 0.881
    for without in (
        model(),
        model(fit=dataclasses.replace(FIT, weights_sha256="other")),
        model(fit=FIT, sampling=True),
    ):
        assert best(without, "the dog").confidence is None
        with pytest.raises(UserError, match="--min_confidence needs a confidence"):
            without.require_confidence()


def test_units_below_the_least_confidence_stay_untranslated_but_for_exact_matches(model, tmp_path, monkeypatch):
    own = model([("Row", "Zeile"), ("the big dog sees a house.", "nah")], fit=FIT)
    text = HEADER + "".join(f'msgid "{each}"\nmsgstr ""\n\n' for each in ("Row", "the big dog sees a house", "a dog"))
    for least, expected in ((0.5, 2), (0.95, 1)):
        written = translated_document(own, text, tmp_path, monkeypatch, min_confidence=least)
        found = [f'msgstr "{each}"' in written for each in ("Zeile", "the big cat sees a house", "a cat")]
        assert found == [True] * expected + [False] * (3 - expected)


PAIRS = list(demo.generate(60, seed=1))


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        (("m.tsv", "en\tfr\nDog\tChien\n"), "found no columns for en and de"),
        (("m.po", HEADER.replace("de", "fr") + 'msgid "Dog"\nmsgstr "Chien"\n'), "to fr"),
        ([pair[::-1] for pair in PAIRS], "its sources are in German"),
        (("m.tsv", "en\tde\na\tb\nc\nd\te\n"), "line 3 cannot be read"),
        (("m.tsv.gz", gzip.compress(table(PAIRS).encode())[:-40]), "m.tsv.gz"),
        (("m.tmx", '<tmx version="1.4"><body><tu><tuv xml:lang="en"><seg>a</seg></tuv>'), "m.tmx"),
    ],
)
def test_a_damaged_memory_or_one_in_other_languages_is_refused_at_once(model, memory, message):
    with pytest.raises(UserError, match=message):
        model(memory)


def test_a_large_memory_is_indexed_once_in_a_private_folder(model, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_FEWEST_CACHED", 50)
    model(PAIRS)
    (cached,) = (folder := tmp_path / "cache/lockstep/memories").iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    with monkeypatch.context() as patch:
        patch.setattr(Entries, "of", None)
        assert model(PAIRS).translate([PAIRS[5][0]]) == [PAIRS[5][1]]
    os.truncate(cached, 1000)
    assert model(PAIRS).translate([PAIRS[5][0]]) == [PAIRS[5][1]]
    assert model([*PAIRS, (PAIRS[5][0], "Neu.")]).translate([PAIRS[5][0]]) == ["Neu."]
    assert len(list(folder.iterdir())) == 1
