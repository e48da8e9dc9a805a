"""Small corpora for the tests of `data_gen`, and shorthand for building from them."""

import os
import random

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from data_gen.build.stages import ensure_dataset
from data_gen.corpora.corpus import NOT_UNICODE, read_batches
from data_gen.corpora.specs import locate
from data_gen.dataset import Dataset
from data_gen.options import DataOptions
from data_gen.text.lines import normalise

_WORDS = {
    "the": "der",
    "old": "alte",
    "dog": "Hund",
    "runs": "läuft",
    "over": "über",
    "street": "Straße",
    "slowly": "langsam",
    "and": "und",
    "girl": "Mädchen",
    "sees": "sieht",
}

# Any Unicode, with the characters that mean something to a format made common.
TEXT = st.lists(st.text(max_size=5) | st.sampled_from([*"\"',;|\\<>&{[ ▁▅\ufeff\xa0\ufffd", "</s>", "<unk>"]))
SENTENCES = TEXT.map("".join).map(normalise)


def seeded(examples):
    """The same examples on every run. With LOCKSTEP_FUZZ=N, N times as many, and new ones each time."""
    factor = int(os.environ.get("LOCKSTEP_FUZZ") or 0)
    return settings(
        max_examples=examples * (factor or 1),
        derandomize=not factor,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )


def make_pairs(count, start=0):
    """Distinct pairs that translate word for word."""
    rng = random.Random(start)
    sentences = (rng.choices(list(_WORDS), k=rng.randint(2, 14)) for _ in range(count))
    return [
        (f"{' '.join(words)} {number}.", f"{' '.join(map(_WORDS.get, words))} {number}.")
        for number, words in enumerate(sentences, start)
    ]


def write_corpus(prefix, pairs, languages=("en", "de")):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for side, language in enumerate(languages):
        prefix.with_name(f"{prefix.name}.{language}").write_bytes("".join(f"{p[side]}\n" for p in pairs).encode())
    return str(prefix)


def options(**flags):
    for name in ("train", "dev", "test", "corpus_tag", "columns"):
        if name in flags:
            flags[name] = tuple(map(str, flags[name] if isinstance(flags[name], list) else [flags[name]]))
    return DataOptions(**flags)


def build(data_dir, replace=False, **flags):
    """A new dataset is from en to de unless the flags say otherwise, whatever its files state."""
    given = {*flags} if Dataset.exists(data_dir) else {*flags, "source_lang", "target_lang"}
    return ensure_dataset(options(**flags), given, data_dir, replace=replace)


def read_pairs(spec, options):
    """Yields the normalised pairs of a corpus, uncleaned. A row that holds no readable pair is blank."""
    for batch in read_batches(locate([spec], "train", options)[0], options):
        for source, target in zip(*batch.columns[:2], strict=True):
            yield ("", "") if NOT_UNICODE.search(source + target) else (normalise(source), normalise(target))


def read(path, content, **flags):
    """The pairs of a bilingual file with this content. A row without a pair is ("", "")."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_pairs(str(path), options(**flags)))


def stored_pairs(dataset, index=0):
    corpus = dataset.corpora[index]
    sides = ([side[i][:-1] for i in range(len(corpus))] for side in (corpus.source, corpus.target))
    return list(zip(*map(dataset.vocabulary.decode, sides), strict=True))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
