"""What the name of a problem says."""

import dataclasses
import re
from typing import Any

from data_gen.errors import UserError

# tensor2tensor's corpus has a later News Commentary, and is otherwise the same.
_WMT_VOCAB_SIZES = {"translate_ende_wmt32k": 32768, "translate_ende_wmt8k": 8192}
_TRANSLATION = re.compile(r"translate_(?=en|..en)(?P<source>[a-z]{2})(?P<target>[a-z]{2})(?![a-z])_?(?P<corpus>.*)")


@dataclasses.dataclass(frozen=True)
class Problem:
    name: str

    def __post_init__(self) -> None:
        if self.base.endswith(("_copy", "_characters")):
            raise UserError(
                f"the problem {self.name} is not supported: Lockstep imports translation on subwords or tokens. "
                "Build a dataset from its text with `lockstep datagen --train=CORPUS`."
            )

    @property
    def base(self) -> str:
        """The name that its files bear."""
        return self.name.removesuffix("_rev")

    @property
    def is_reversed(self) -> bool:
        return self.name != self.base

    @property
    def names_languages(self) -> bool:
        return bool(_TRANSLATION.fullmatch(self.base))

    def languages(self) -> dict[str, str]:
        """`source_lang` and `target_lang`. A name that does not tell counts as English to German."""
        match = _TRANSLATION.fullmatch(self.base)
        codes = [match["source"], match["target"]] if match else ["en", "de"]
        return dict(zip(("source_lang", "target_lang"), codes[::-1] if self.is_reversed else codes, strict=True))

    def download_options(self) -> dict[str, Any] | None:
        """The options that fetch its corpus, if `download` knows it."""
        from data_gen.download import knows  # Its libraries are slow to import.

        if self.base in _WMT_VOCAB_SIZES:
            return {"download": "wmt14", "vocab_size": _WMT_VOCAB_SIZES[self.base], **self.languages()}
        match = _TRANSLATION.fullmatch(self.base)
        corpus = match["corpus"] if match else self.base.removeprefix("translate_")
        return {"download": corpus, **self.languages()} if knows(corpus) else None
