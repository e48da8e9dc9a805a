"""tensor2tensor's vocabularies of one token a line, for text that is already split, as by BPE (`@@ `)."""

import hashlib
from collections.abc import Sequence

from data_gen.errors import UserError

_UNKNOWN_NAMES = ("UNK", "<UNK>", "<unk>", "<OOV>")


class TokenListVocabulary:
    kind = "tokens"
    filename = "vocab.tokens"
    eos_id = 1

    def __init__(self, lines: Sequence[str]) -> None:
        """Raises `ValueError` with a message that starts with the line at fault."""
        for number, line in enumerate(lines, start=1):
            if " " in line or "\t" in line:  # Real vocabularies do hold no-break spaces.
                raise ValueError(f"line {number}: {line[:40]!r} is not one token. Write one a line, without counts")
        self._tokens = list(lines)
        # Padding and EOS are left out, so that no text can end a sentence early.
        self._ids = {token: number for number, token in enumerate(lines) if number > self.eos_id}
        self._unknown = next((self._ids[name] for name in _UNKNOWN_NAMES if name in self._ids), None)
        self.content = "".join(f"{token}\n" for token in lines).encode()
        self.sha256 = hashlib.sha256(self.content).hexdigest()
        self.size = len(lines)

    def pieces(self) -> list[str]:
        return list(self._tokens)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self._id(token) for token in text.split()] for text in texts]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [" ".join(self._tokens[token] for token in row) for row in ids]

    def _id(self, token: str) -> int:
        if (found := self._ids.get(token, self._unknown)) is None:
            raise UserError(
                f"The vocabulary has neither {token[:40]!r} nor a line UNK to stand for it. "
                "Split the text as the vocabulary's own text was split, or add that line before training."
            )
        return found
