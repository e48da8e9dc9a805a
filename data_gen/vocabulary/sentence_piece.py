"""SentencePiece models: using one, and learning one."""

import hashlib
import io
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import sentencepiece

from data_gen.base.errors import UserError
from data_gen.vocabulary.sides import JointVocabulary

# SentencePiece writes a space as U+2581, so a real U+2581 would come back as a space. Rules inside the
# model swap it with U+0001, which normalised text never holds.
_ESCAPE_RULE = "2581\t1\n"
_UNESCAPE_RULE = "1\t2581\n"
_NORMALISER = "lockstep"
_SPECIAL_PIECES = 3 + 256  # Padding, EOS, unknown, and one for each byte.


class SentencePieceVocabulary(JointVocabulary):
    kind = "sentencepiece"
    filename = "vocab.model"

    def __init__(self, content: bytes) -> None:
        self._processor = sentencepiece.SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(content)
            self.size: int = self._processor.get_piece_size()
            # The library loads a piece or a rule that is not UTF-8, and fails only when it meets it.
            self.pieces()
            self.decode([range(self.size)])
        except (RuntimeError, ValueError):
            raise ValueError("it is not a SentencePiece model. Give a whole .model file, not .vocab") from None
        self.content = content
        self.sha256 = hashlib.sha256(content).hexdigest()
        self.eos_id: int = self._processor.eos_id()
        if self.eos_id < 0:
            raise ValueError("it has no end-of-sentence piece. Train it again without --eos_id=-1")

    def pieces(self) -> list[str]:
        return self._processor.id_to_piece(list(range(self.size)))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._processor.encode(list(texts), num_threads=1)

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [self._processor.decode([int(token) for token in row]) for row in ids]

    def encodes_words_apart(self) -> bool:
        """Whether a text's ids are sure to be those of its words, end to end, as `learn` makes them."""
        model = parse_model(self.content)
        is_ours = model.normalizer_spec.name == _NORMALISER
        return is_ours and not any("▁" in entry.piece[1:] for entry in model.pieces)


def parse_model(content: bytes) -> Any:
    # Slow to import, and not needed to translate.
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    return ModelProto.FromString(content)


def learn(sentences: Iterable[str], size: int, symbols: Sequence[str], threads: int) -> SentencePieceVocabulary:
    """Learns a lossless BPE model of at most `size` pieces, in which each of `symbols` is one piece."""
    output = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        escape, unescape = Path(folder, "escape.tsv"), Path(folder, "unescape.tsv")
        escape.write_text(_ESCAPE_RULE)
        unescape.write_text(_UNESCAPE_RULE)
        try:
            sentencepiece.SentencePieceTrainer.train(
                # The trainer skips a sentence with its own mark for unknown characters.
                sentence_iterator=(sentence.replace("▅", "_") for sentence in sentences),
                model_writer=output,
                model_type="bpe",
                # Below this, the trainer would fail without naming the minimum.
                vocab_size=max(size, _SPECIAL_PIECES + len(symbols)),
                hard_vocab_limit=False,
                byte_fallback=True,
                normalization_rule_tsv=str(escape),
                denormalization_rule_tsv=str(unescape),
                user_defined_symbols=[f"▁{symbol}" for symbol in symbols],
                pad_id=0,
                eos_id=1,
                unk_id=2,
                bos_id=-1,
                num_threads=threads,
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
                raise UserError(
                    f"--vocab_size={size} is too small for this text: the minimum is {needed[1]}."
                ) from None
            raise
    model = parse_model(output.getvalue())
    model.normalizer_spec.name = _NORMALISER
    # The trainer records these, but the bytes of a model must not depend on where it was learnt.
    model.trainer_spec.ClearField("num_threads")
    model.normalizer_spec.ClearField("normalization_rule_tsv")
    model.denormalizer_spec.ClearField("normalization_rule_tsv")
    return SentencePieceVocabulary(model.SerializeToString(deterministic=True))
