import random

import tensorflow as tf

from app.export.saved_model import normalise, split
from app.runs.directory import Run
from app.translation.translator import Splitter
from data_gen.text import lines


def test_the_graph_normalises_as_python_does():
    characters = [chr(code) for code in (*range(0x2100), 0x3000, 0xFEFF, 0xFFFD, 0x1F600)]
    generator, tricky = random.Random(0), "a \t\n\r\x00\x1c\x85\xa0\u2028\ufeff"
    texts = [f"{c}a{c}{c}b {c}" for c in characters] + ["".join(generator.choices(tricky, k=6)) for _ in range(3000)]
    assert [text.decode() for text in normalise(tf.constant(texts)).numpy()] == list(map(lines.normalise, texts))
    assert normalise(tf.constant([b"caf\xe9"])).numpy()[0].decode() == "caf\ufffd"


def test_the_graph_cuts_lines_where_python_does(trained):
    vocabulary, generator = Run(trained).vocabulary, random.Random(0)
    splitter, ids = Splitter(vocabulary, 8), [vocabulary.pieces().index(piece) for piece in ("▁a", "b", ".")]
    rows = [generator.choices(ids, [2, 12, 1], k=generator.randrange(40)) for _ in range(200)]
    pieces, owners = split(splitter, tf.ragged.constant(rows))
    expected = [(number, piece) for number, row in enumerate(rows) if row for piece in splitter(row)]
    assert list(zip(owners.numpy().tolist(), pieces.to_list(), strict=True)) == expected
