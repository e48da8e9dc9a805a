import re
import unicodedata

import pytest

from data_gen.base.errors import UserError
from data_gen.checks import health, repairs
from data_gen.corpora.batch import Batch
from data_gen.options import REPAIRS
from tests.data_gen.planted_faults import LANGUAGES, real_lines, real_pairs
from tests.data_gen.samples import build, make_pairs, stored_pairs, write_corpus

PAIRS, DEV = make_pairs(40), make_pairs(10, start=1000)
ON_ANY_LINE = [kind for kind in REPAIRS if kind not in ("apostrophes", "tokenised")]
DAMAGED = [
    ("entities", "d&apos;hommes &quot;ici&quot;", 'd\'hommes "ici"'),
    ("entities", "caf&#233; &#x2019; &#146; &auml;", "café ’ ’ ä"),
    ("entities", "a &amp;amp; b &amp;quot;c", 'a & b "c'),
    ("entities", "<i>l&apos;a &lt; b</i>", "<i>l'a &lt; b</i>"),
    *(
        ("mojibake", text.encode().decode(encoding), text)
        for text, encoding in [
            ("Männern lädt", "cp1252"),
            ("it’s „groß“", "latin-1"),
            ("Привет, мир", "cp1251"),
            ("两只狗在雪地里玩", "latin-1"),
            ("it’s a café", "mac-roman"),
            ("Männern lädt", "cp437"),
        ]
    ),
    ("mojibake", "MÃƒÂ¤nner", "Männer"),
    ("c1_controls", "he said \x93it\x92s\x94 \x96 no\x85", "he said “it’s” – no…"),
    ("colour_codes", "\x1b[1;31mred\x1b[0m\x1b[K text", "red text"),
    ("pieces", "Männ@@ ern Baum@@ wol@@ le", "Männern Baumwolle"),
    ("pieces", "▁Männ ern ▁ 5 ▁Baum wolle", "Männern 5 Baumwolle"),
    ("pieces", "Männ￭ ern da ￭.", "Männern da."),
    ("pieces", "Männ ##ern da", "Männern da"),
]
SOUND = [
    "@@",
    "@@ -1,2 +1,3 @@ def main",
    "Hello @@name@@ and welcome",
    "▁▂▃▅▇ sales",
    "the mark ▁ is a space",
    "R&D; AT&T; ?a=1&copy=2 this&not that",
    "<b>a &lt; b &amp; c</b>",
    "»Spaß« “quoted” ﬁne，ＡＢ！ IRMÃ E SÃO",
    "Ye' shkë̀ ã ẽ g̃ ñe’ẽ",
]


def examine(rows, batch_rows=5000, is_set=False):
    sample, whole = health.Sample(), Batch(range(1, len(rows) + 1), list(map(list, zip(*rows, strict=True))))
    for start in range(0, len(rows), batch_rows):
        sample.add(whole.part(start, start + batch_rows))
    return health.examine("c", sample, is_set=is_set)


def warnings(folder, train=None, dev=None, **flags):
    files = {role: write_corpus(folder / role, pairs) for role, pairs in (("train", train), ("dev", dev)) if pairs}
    return build(folder / "data", **files, **flags).manifest["warnings"]


def tokenised(pairs):
    return [(source, target.replace(".", " .")) for source, target in pairs]


def decomposed(pairs):
    return [(source, unicodedata.normalize("NFD", target)) for source, target in pairs]


def test_the_flag_offers_every_repair():
    assert tuple(repairs.REPAIRS) == REPAIRS


@pytest.mark.parametrize(("kind", "damaged", "clean"), DAMAGED)
def test_damage_is_named_once_with_its_share_place_and_remedy_and_is_repaired(kind, damaged, clean):
    (warning,) = examine([*PAIRS[:3], ("fine", damaged)]).warnings
    assert "in 25% of its 4 pairs (line 4, target: " in warning and warning.endswith(f"--repair={kind}.")
    assert warning.isprintable()
    texts, changed = repairs.repaired([damaged], ON_ANY_LINE)
    assert (texts, [name for name in changed if changed[name]]) == ([clean], [kind])


@pytest.mark.parametrize("text", SOUND)
def test_text_that_only_resembles_damage_is_left_alone(text):
    assert examine([(text, text)]).warnings == []
    assert repairs.repaired([text], ON_ANY_LINE)[0] == [text]


def test_a_pair_with_lost_characters_is_left_out_and_counted(tmp_path):
    dataset = build(tmp_path / "data", train=write_corpus(tmp_path / "c", [*PAIRS, ("men", "M\ufffdnner")]))
    assert stored_pairs(dataset) == PAIRS
    assert dataset.manifest["corpora"]["train"]["dropped"] == {"lost_characters": 1}


def test_the_entities_of_markup_are_neither_repaired_nor_warned_of(tmp_path):
    pairs = real_pairs("libreoffice", split="help.dev")
    dataset = build(
        tmp_path / "data",
        train=write_corpus(tmp_path / "c", pairs[:400]),
        dev=write_corpus(tmp_path / "d", pairs[400:]),
    )
    assert "entities" not in dataset.manifest["corpora"]["train"]["repaired"]
    assert any("&gt;" in source and "<" not in source for source, _ in stored_pairs(dataset))
    assert dataset.manifest["warnings"] == []


@pytest.mark.parametrize("corpus", LANGUAGES)
def test_real_corpora_are_healthy(corpus):
    rows = list(zip(*(real_lines(corpus, language) for language in LANGUAGES[corpus]), strict=True))
    train, dev = examine(rows[500:]), examine(rows[:500], is_set=True)
    assert train.warnings + dev.warnings + health.style_warnings("dev", dev, {"train": train}) == []


@pytest.mark.parametrize("damaged", [range(45_000, 50_000), range(1, 50_000, 10)])
def test_the_sample_covers_the_whole_corpus_however_it_is_batched(damaged):
    rows = [("a", "l&apos;a" if row in damaged else "b") for row in range(50_000)]
    (warning,) = examine(rows).warnings
    share, size = re.search(r"in ([\d.]+)% of a sample of ([\d,]+) pairs", warning).groups()
    assert float(share) == pytest.approx(10, abs=1) and int(size.replace(",", "")) <= 4000
    assert examine(rows, batch_rows=777).warnings == [warning]


@pytest.mark.parametrize("flags", [{}, {"repair": "all"}])
def test_a_repaired_corpus_gives_the_clean_dataset_and_its_repairs_are_counted(tmp_path, flags):
    damaged, clean = ([*PAIRS, *((f"row {n}", row[side]) for n, row in enumerate(DAMAGED))] for side in (1, 2))
    assert len(warnings(tmp_path / "as_is", damaged, repair="none")) == 5
    dataset = build(tmp_path / "data", train=write_corpus(tmp_path / "damaged", damaged), **flags)
    assert stored_pairs(dataset) == clean and dataset.manifest["warnings"] == []
    assert dataset.fingerprint == build(tmp_path / "other", train=write_corpus(tmp_path / "clean", clean)).fingerprint
    counts = {"entities": 4, "mojibake": 7, "c1_controls": 1, "colour_codes": 1, "pieces": 4}
    assert dataset.manifest["corpora"]["train"]["repaired"] == counts
    assert "  repaired 4: entities (line 41, line 42, line 43, ...)" in dataset.summary()


def test_only_the_named_repairs_are_made_and_they_are_stored(tmp_path):
    pairs = [*PAIRS, ("it&apos;s", "MÃ¤nner")]
    (warning,) = warnings(tmp_path, pairs, repair="entities")
    assert warning.endswith("--repair=entities,mojibake.")
    assert stored_pairs(build(tmp_path / "data", repair="entities, none"))[-1] == ("it's", "MÃ¤nner")
    with pytest.raises(UserError, match="--repair was entities and is now all"):
        warnings(tmp_path, pairs, repair="all")
    with pytest.raises(UserError, match="--repair=html must be certain, all, none, or some of colour_codes,"):
        warnings(tmp_path, pairs, repair="html")


def test_a_set_is_never_repaired_and_its_repaired_twins_leave_the_training_data(tmp_path):
    twin = ("the dog&apos;s", "der MÃ¤nner")
    entities, mojibake, controls = warnings(tmp_path, [*PAIRS, twin], [twin, ("\x93a\x94", "b")], repair="all")
    assert entities.startswith("Set dev has HTML entities") and "line 1, reference: 'der MÃ¤nner'" in mojibake
    assert r"line 2, source: '\x93a\x94'" in controls and "mend its files" in controls
    dataset = build(tmp_path / "data")
    assert dataset.sets["dev"][0].pairs()[0] == twin and stored_pairs(dataset) == PAIRS


@pytest.mark.parametrize("later", [False, True], ids=["built together", "added later"])
@pytest.mark.parametrize(
    ("train", "dev", "expected"),
    [
        (
            tokenised(PAIRS),
            DEV,
            r"tokenisation of the target.*100% of the lines of the corpus .* 1: .* 0 \.'.*--repair=certain,tokenised",
        ),
        (PAIRS, tokenised(DEV), r"tokenisation of the target.*100% of the lines of the set .*line 1: .*Give the unt"),
        (
            decomposed(PAIRS),
            DEV,
            r"Unicode form of the target.*100% of the lines of the corpus.*--repair=certain,unicode_form",
        ),
        (PAIRS, decomposed(DEV), r"Unicode form of the target.*100% of the lines of the set.*uconv"),
        (decomposed(tokenised(PAIRS)), decomposed(tokenised(DEV)), r"^$"),
        (PAIRS, [DEV[0], (DEV[1][0], ""), (DEV[2][0], " \xa0")], r"blank reference in 2 of its 3 .*\(number 2, 3\)"),
    ],
)
def test_a_set_is_compared_with_the_training_data(tmp_path, train, dev, expected, later):
    if later:
        assert warnings(tmp_path, train, repair="none") == []
    found = warnings(tmp_path, train, dev, repair="none")
    assert len(found) <= 1 and re.search(expected, "".join(found))


@pytest.mark.parametrize("style", [tokenised, decomposed])
def test_a_style_of_the_corpus_is_undone_unless_the_sets_have_it_too(tmp_path, style):
    for name, dev, expected in (("none", None, PAIRS), ("plain", DEV, PAIRS), ("alike", style(DEV), style(PAIRS))):
        assert warnings(tmp_path / name, style(PAIRS), dev) == []
        assert stored_pairs(build(tmp_path / name / "data")) == expected


@pytest.mark.parametrize(
    ("language", "loose", "joined"),
    [
        ("es", '¡ Oiga , dijo " no " ( dos veces ) : 5 € al día !', '¡Oiga, dijo "no" (dos veces): 5 € al día!'),
        ("en", "It 's a well @-@ known dog , isn 't it ?", "It's a well-known dog, isn't it?"),
        ("fr", "L' homme est là , non ?", "L'homme est là, non ?"),
        ("oto", "Nu'a ra hyats'i , ha bi 'yo .", "Nu'a ra hyats'i, ha bi 'yo."),
    ],
)
def test_tokenised_text_is_joined_by_the_rules_of_its_language(language, loose, joined):
    assert repairs.repaired([loose, joined], ["tokenised"], language) == ([joined, joined], {"tokenised": [0]})


def test_apostrophes_that_were_split_off_go_back_into_their_words_and_quotation_marks_stay(tmp_path):
    kept = ["Jupax ‘ Internet ’ ukat siwa.", "Jupanakat 'suma jaqi' siwa.", "Mä ‘ suma ’ jaqiwa."]
    mended = {"Mä jach ’ a utawa.": "Mä jach’a utawa.", "‘ Juk 'amp suma ’ siwa.": "‘ Juk'amp suma ’ siwa."}
    pairs = real_pairs("americasnlp/aym", "es", "aym")[:300] + [(f"Dijo {text}", text) for text in [*kept, *mended]]
    flags = {"source_lang": "es", "target_lang": "aym", "vocab_size": 500}
    dataset = build(tmp_path / "data", train=write_corpus(tmp_path / "c", pairs, ("es", "aym")), **flags)
    targets = [target for _, target in stored_pairs(dataset)]
    assert targets[-5:] == [*kept, *mended.values()]
    assert len(re.findall("[ptkqh] ['’]", " ".join(targets))) < 10


def test_lone_marks_that_are_quotes_or_end_words_are_not_taken_for_split_apostrophes():
    assert not repairs.split_endings([f"The file ' {name} ' is not there" for name in ("one", "two", "table") * 20])
    assert not repairs.split_endings(real_lines("americasnlp/nah", "nah")[::4])
    assert "l'" in repairs.split_endings([line.replace("'", " ' ") for line in real_lines("multi30k", "fr")[:2000]])


def test_a_tokenised_set_stays_out_of_a_corpus_that_is_detokenised(tmp_path):
    test = write_corpus(tmp_path / "test", DEV)
    loose = [(source.replace(".", " ."), target) for source, target in tokenised(PAIRS)]
    warnings(tmp_path, loose, loose[:10], test=test)
    assert stored_pairs(build(tmp_path / "data")) == PAIRS[10:]


def test_an_entity_that_the_text_speaks_of_stays(tmp_path):
    pairs = [*PAIRS, ("Use &copy; or &#169; here", "Nimm &copy; oder &#169; hier"), ("Type &lt; for it", "Tippe &lt;")]
    assert warnings(tmp_path, pairs) == [] and stored_pairs(build(tmp_path / "data")) == pairs
