"""Finds a language that a vocabulary made for other text spells badly, or cannot spell."""

import collections
import itertools
from collections.abc import Mapping, Sequence

from data_gen.base.errors import UserError
from data_gen.vocabulary import Vocabulary, sentence_piece
from data_gen.vocabulary.sides import Side

_FEWEST_PAIRS = 200  # Fewer teach a vocabulary too little to compare with.
_OWN_SIZE = 4000
_MOST_TOKENS = 1.6  # Times those in a vocabulary of the text's own.
_MOST_UNSPELT = 0.01  # As a share of the sentences.


def spelling_warnings(
    vocabulary: Vocabulary, samples: Mapping[str, Sequence[tuple[str, str]]], tags: Sequence[str]
) -> list[str]:
    """Warns of sentences that do not come back as they were. A tag that does not is an error."""
    name = "The pretrained vocabulary" if vocabulary.kind == "pretrained" else "--vocab_file"
    source = vocabulary.source
    for tag in tags:
        if source.decode(source.encode([tag])) != [tag] and not any(each.endswith(tag) for each in source.pieces()):
            raise UserError(f"{name} cannot spell the tag {tag}. Make it a user-defined symbol.")
    if vocabulary.kind == "pretrained":  # Its normalisation is the model's own, and what it lacks is added or dropped.
        return []
    changed = tried = 0
    for column, side in enumerate((source, vocabulary.target)):
        texts = [pair[column] for pairs in samples.values() for pair in pairs if pair[column]]
        changed += sum(map(str.__ne__, texts, side.decode(side.encode(texts))))
        tried += len(texts)
    warning = (
        f"{name} changes {changed:,} of {tried:,} sentences tried: it normalises or lacks "
        "some of their characters, so the model cannot write those."
    )
    return [warning] if changed else []


def fit_warnings(
    vocabulary: Vocabulary, samples: Mapping[str, Sequence[tuple[str, str]]], languages: Sequence[str]
) -> list[str]:
    """Takes some pairs of each corpus."""
    remedy = "Train without --vocab_file."
    if vocabulary.kind in ("sentencepiece", "pretrained"):
        remedy = "To fine-tune with pieces for it, give --extend_vocabulary=2000 or more, and a new --output_dir."
    warnings = []
    for name, sample in samples.items():
        pairs = [pair for pair in sample if all(pair)]
        sides = zip((vocabulary.source, vocabulary.target), zip(*pairs, strict=True), languages, strict=False)
        for side, texts, language in sides:
            if faults := "; ".join(filter(None, (_too_many_tokens(side, texts), _unknown_characters(side, texts)))):
                warnings.append(f"{name}: the vocabulary fits the {language} text badly: {faults}. {remedy}")
    return warnings


def _too_many_tokens(side: Side, texts: Sequence[str]) -> str | None:
    """Compares with a vocabulary that is learnt from every other sentence, on the rest."""
    if len(texts) < _FEWEST_PAIRS:
        return None
    try:
        own = sentence_piece.learn(texts[::2], _OWN_SIZE, [], threads=1)
    except UserError:  # The text has more characters than that size.
        return None
    tried = texts[1::2]
    given_tokens, own_tokens = (sum(map(len, each.encode(tried))) for each in (side, own))
    if given_tokens <= _MOST_TOKENS * own_tokens:
        return None
    return f"{len(tried):,} sentences take {given_tokens:,} tokens, and {own_tokens:,} in a vocabulary of their own"


def _unknown_characters(side: Side, texts: Sequence[str]) -> str | None:
    characters = sorted(each for each in set().union(*texts) if each.isprintable() and not each.isspace())
    # SentencePiece writes what it does not know as U+2047, and a pretrained vocabulary leaves it out.
    spelt = zip(characters, side.decode(side.encode(characters)), strict=True)
    unknown = {character for character, text in spelt if not text.strip(" ⁇")}
    # A character without a piece of its own may still be part of longer ones.
    kept = side.decode(side.encode(texts))
    lost = [sorted(unknown.intersection(text).difference(back)) for text, back in zip(texts, kept, strict=True)]
    if (hit := sum(map(bool, lost))) <= _MOST_UNSPELT * len(texts):
        return None
    commonest = " ".join(each for each, _ in collections.Counter(itertools.chain(*lost)).most_common(8))
    return f"{hit:,} of {len(texts):,} sentences have characters that it lacks, such as {commonest}"
