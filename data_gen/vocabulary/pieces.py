"""Adds pieces to a SentencePiece model, unigram or BPE, and removes them. Every other piece keeps its score."""

import collections
import io
import itertools
import math
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec  # type: ignore[attr-defined]

_Piece = ModelProto.SentencePiece
_CHUNK = 10_000  # Sentences that are encoded at once.
# The private-use characters of planes 15 and 16, which stand for old pieces while their merges are learnt.
_STAND_INS = range(0xF0000, 0x10FFFE)


def with_tokens(content: bytes, tokens: Sequence[str]) -> bytes:
    """Adds pieces that are never split or merged."""
    model = ModelProto.FromString(content)
    return _with_pieces(
        model, [*model.pieces, *(_Piece(piece=each, score=0, type=_Piece.USER_DEFINED) for each in tokens)]
    )


def with_characters(content: bytes, texts: Sequence[str]) -> bytes:
    """Adds the characters that the model would make unknown. It is the same content if there are none."""
    model, processor = ModelProto.FromString(content), sentencepiece.SentencePieceProcessor(model_proto=content)
    missing = sorted(set().union(*map(processor.normalize, texts)).difference(entry.piece for entry in model.pieces))
    if not missing or model.trainer_spec.byte_fallback:
        return content
    lowest = min(entry.score for entry in model.pieces)
    return _with_pieces(model, [*model.pieces, *(_Piece(piece=each, score=lowest) for each in missing)])


def extended(content: bytes, texts: Sequence[str], count: int) -> bytes:
    """Adds at most `count` pieces: the characters that the model lacks, then the commonest runs of its pieces.

    So a new piece only joins what the old model splits, and text that it spells well changes little.
    """
    model = ModelProto.FromString(content)
    scores = {entry.piece: entry.score for entry in model.pieces}
    size, lowest = len(scores) + count, min(scores.values())

    def add(piece: str, score: float) -> None:
        if piece not in scores and len(scores) < size:
            scores[piece] = model.pieces.add(piece=piece, score=score).score

    processor = sentencepiece.SentencePieceProcessor(model_proto=content)
    characters = collections.Counter(itertools.chain.from_iterable(map(processor.normalize, texts)))
    for character, _ in characters.most_common():
        add(character, lowest)
    for rank, parts in enumerate(_merges(_words(model, texts), count) if len(scores) < size else ()):
        if model.trainer_spec.model_type == TrainerSpec.BPE:
            add("".join(parts), lowest - 1 - rank)  # It merges in the order of the scores.
        else:
            # A piece must score more than its parts. The last term parts ab+c from a+bc: a tie would go by rounding,
            # which differs in other tokenizers.
            add("".join(parts), sum(scores[part] for part in parts) + 2 * (len(parts) - 1) - math.sqrt(rank / count))
    return _with_pieces(model, model.pieces)


def trimmed(content: bytes, texts: Sequence[str], keep: Collection[str] = ()) -> bytes:
    """Keeps the special pieces, the single characters, and what it takes to split these texts as before."""
    model = ModelProto.FromString(content)
    needed = {*keep, *used(content, texts)}
    if model.trainer_spec.model_type == TrainerSpec.BPE:
        scores = {entry.piece: entry.score for entry in model.pieces if entry.type == _Piece.NORMAL}
        needed |= {step for piece in needed for step in _bpe_steps(piece, scores)}
    kept = [
        number
        for number, entry in enumerate(model.pieces)
        if entry.type != _Piece.NORMAL or len(entry.piece) == 1 or entry.piece in needed
    ]
    for name in ("unk_id", "bos_id", "eos_id", "pad_id"):
        if (number := getattr(model.trainer_spec, name)) in kept:
            setattr(model.trainer_spec, name, kept.index(number))
    return _with_pieces(model, [model.pieces[number] for number in kept])


def spellings(content: bytes, new_pieces: Sequence[str]) -> list[list[str]]:
    """How a model splits pieces that it lacks. An unknown letter counts as the letter without its marks."""
    model = ModelProto.FromString(content)
    known = {entry.piece for entry in model.pieces}

    def nearest(character: str) -> str:
        base = unicodedata.normalize("NFKD", character)[0]
        return next((each for each in (character, base, base.lower()) if each in known), character)

    # A piece is normalised already, and has its own mark for the start of a word.
    model.ClearField("normalizer_spec")
    model.normalizer_spec.add_dummy_prefix = model.normalizer_spec.remove_extra_whitespaces = False
    return list(_split(model, ["".join(map(nearest, piece)) for piece in new_pieces]))


def used(content: bytes, texts: Sequence[str]) -> set[str]:
    return set(itertools.chain.from_iterable(_split(ModelProto.FromString(content), texts)))


def names(content: bytes) -> list[str]:
    return [entry.piece for entry in ModelProto.FromString(content).pieces]


def _with_pieces(model: ModelProto, pieces: Sequence[ModelProto.SentencePiece]) -> bytes:
    # A model may also hold sentences to test itself on, and would not load if it split them otherwise.
    specs = {field.name: value for field, value in model.ListFields() if field.name.endswith("_spec")}
    result = ModelProto(pieces=pieces, **specs)
    result.trainer_spec.vocab_size = len(pieces)
    return result.SerializeToString(deterministic=True)


def _split(model: ModelProto, texts: Sequence[str]) -> Iterator[list[str]]:
    processor = sentencepiece.SentencePieceProcessor(model_proto=_with_pieces(model, model.pieces))
    for start in range(0, len(texts), _CHUNK):
        yield from processor.encode(list(texts[start : start + _CHUNK]), out_type=str, num_threads=1)


def _bpe_steps(piece: str, scores: dict[str, float]) -> Iterator[str]:
    """The pieces through which BPE builds this one from its characters."""
    parts = list(piece)
    while pairs := [(-scores[a + b], at) for at, (a, b) in enumerate(itertools.pairwise(parts)) if a + b in scores]:
        _, at = min(pairs)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
        yield parts[at]


def _words(model: ModelProto, texts: Sequence[str]) -> collections.Counter[tuple[str, ...]]:
    """Counts the words of several pieces. Digits, punctuation and special pieces are part of no word."""

    def in_word(character: str) -> bool:
        # Many languages write a sound with an apostrophe.
        return character in "▁'\N{RIGHT SINGLE QUOTATION MARK}" or unicodedata.category(character)[0] in "LM"

    joinable = {entry.piece for entry in model.pieces if entry.type == _Piece.NORMAL and all(map(in_word, entry.piece))}
    words: collections.Counter[tuple[str, ...]] = collections.Counter()
    for pieces in _split(model, texts):
        word: list[str] = []
        for piece in (*pieces, ""):
            if piece not in joinable or piece.startswith("▁"):
                if len(word) > 1:
                    words[tuple(word)] += 1
                word = []
            if piece in joinable:
                word.append(piece)
    return words


def _merges(words: collections.Counter[tuple[str, ...]], count: int) -> Iterable[list[str]]:
    """Learns BPE over pieces in place of characters. Returns the pieces of each merge, in order."""
    pieces = dict(zip(map(chr, _STAND_INS), sorted({piece for word in words for piece in word}), strict=False))
    stand_ins = {piece: character for character, piece in pieces.items()}
    lines = [
        f"{''.join(map(stand_ins.__getitem__, word))}\t{times}"
        for word, times in sorted(words.items())
        if stand_ins.keys() >= set(word)
    ]
    if not lines:
        return []
    output = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        input_format="tsv",
        model_writer=output,
        model_type="bpe",
        vocab_size=3 + len(pieces) + count,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        split_by_unicode_script=False,
        num_threads=1,
        minloglevel=2,
    )
    learnt = (entry.piece for entry in ModelProto.FromString(output.getvalue()).pieces if entry.type == _Piece.NORMAL)
    return [[pieces[character] for character in merge] for merge in learnt if len(merge) > 1]
