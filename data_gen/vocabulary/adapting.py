"""Fits a vocabulary to another corpus. A piece keeps its meaning, but not its id."""

from collections.abc import Collection, Sequence

import msgspec

from data_gen.vocabulary import pieces
from data_gen.vocabulary.pretrained import PretrainedVocabulary, Table, is_filler
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary, parse_model

Adaptable = SentencePieceVocabulary | PretrainedVocabulary


def tables(vocabulary: Adaptable) -> tuple[Table, Table]:
    """Of the source and of the target."""
    if isinstance(vocabulary, PretrainedVocabulary):
        return vocabulary.definition.source, vocabulary.definition.target or vocabulary.definition.source
    return (Table(vocabulary.content, vocabulary.pieces(), []),) * 2


def with_token(vocabulary: Adaptable, token: str, like: str) -> Adaptable:
    """Adds a token of the same kind as `like`: a special piece, or one that text can hold."""
    source, target = tables(vocabulary)

    def added(table: Table) -> Table:
        if like in source.special:
            return Table(table.model, _inserted(table, [token]), [*table.special, token])
        return Table(pieces.with_tokens(table.model, [token]), _inserted(table, [token]), table.special)

    return _rebuilt(vocabulary, added(source), added(target) if target.pieces == source.pieces else target)


def extended(vocabulary: Adaptable, sources: Sequence[str], targets: Sequence[str], count: int) -> Adaptable:
    """Learns at most `count` pieces. Two SentencePiece models share them by how much each splits its words."""
    source, target = tables(vocabulary)
    if source.model == target.model:
        models = [pieces.extended(source.model, [*sources, *targets], count)] * 2
    else:
        source_splits, target_splits = (
            1 + sum(max(0, len(ids) - text.count(" ") - 1) for text, ids in zip(texts, side.encode(texts), strict=True))
            for side, texts in ((vocabulary.source, sources), (vocabulary.target, targets))
        )
        share = count * source_splits // (source_splits + target_splits)
        models = [pieces.extended(source.model, sources, share), pieces.extended(target.model, targets, count - share)]
    return _with_models(vocabulary, models, sources, targets)


def can_spell_all(vocabulary: Adaptable) -> bool:
    return all(parse_model(table.model).trainer_spec.byte_fallback for table in tables(vocabulary))


def with_characters(vocabulary: Adaptable, sources: Sequence[str], targets: Sequence[str]) -> Adaptable:
    """Can spell these texts. It is the same vocabulary if that could."""
    source, target = tables(vocabulary)
    if isinstance(vocabulary, PretrainedVocabulary):
        sources, targets = vocabulary.source.plain(sources), vocabulary.target.plain(targets)
    if source.model == target.model:
        models = [pieces.with_characters(source.model, [*sources, *targets])] * 2
    else:
        models = [pieces.with_characters(source.model, sources), pieces.with_characters(target.model, targets)]
    changed = _with_models(vocabulary, models, sources, targets)
    return vocabulary if changed.sha256 == vocabulary.sha256 else changed


def _with_models(
    vocabulary: Adaptable, models: Sequence[bytes], sources: Sequence[str], targets: Sequence[str]
) -> Adaptable:
    source, target = tables(vocabulary)
    new = list(map(_without_row, models, (source, target), (sources, targets)))
    if source.pieces == target.pieces:
        new = [new[0] + new[1]] * 2
    sides = zip(models, (source, target), new, strict=True)
    return _rebuilt(vocabulary, *(Table(model, _inserted(old, added), old.special) for model, old, added in sides))


def trimmed(vocabulary: Adaptable, sources: Sequence[str], targets: Sequence[str], keep: Collection[str]) -> Adaptable:
    """Splits these texts as before, and can still spell every character that it could. `keep` are whole tokens."""
    source, target = tables(vocabulary)
    if source.model == target.model:
        models = [pieces.trimmed(source.model, [*sources, *targets], keep)] * 2
    else:
        models = [pieces.trimmed(source.model, sources, keep), pieces.trimmed(target.model, targets, keep)]
    used = [set(pieces.names(model)) for model in models]
    if source.pieces == target.pieces:
        used = [used[0] | used[1]] * 2

    def shortened(model: bytes, old: Table, used: set[str]) -> Table:
        special = [piece for piece in old.special if not is_filler(piece)]
        kept = {*used, *special, *keep}
        return Table(model, [piece for piece in old.pieces if piece in kept or len(piece) == 1], special)

    return _rebuilt(vocabulary, *map(shortened, models, (source, target), used))


def _without_row(model: bytes, old: Table, texts: Sequence[str]) -> list[str]:
    """The pieces that `model` has gained, and any old ones that the texts need and Marian's list left out."""
    names, first_new = pieces.names(model), len(pieces.names(old.model))
    left_out = set(names[:first_new]) - {*old.pieces, "<s>"}
    needed = left_out & pieces.used(model, texts) if left_out else ()
    return [*sorted(needed), *names[first_new:]]


def _inserted(table: Table, new: Sequence[str]) -> list[str]:
    """The special pieces at the end stay there, where the tokenizers of transformers and CTranslate2 expect them."""
    special, known = set(table.special), set(table.pieces)
    end = max(number for number, piece in enumerate(table.pieces, start=1) if piece not in special)
    return [*table.pieces[:end], *(piece for piece in dict.fromkeys(new) if piece not in known), *table.pieces[end:]]


def _rebuilt(vocabulary: Adaptable, source: Table, target: Table) -> Adaptable:
    if isinstance(vocabulary, SentencePieceVocabulary):
        return SentencePieceVocabulary(source.model)
    definition = vocabulary.definition
    return PretrainedVocabulary(msgspec.structs.replace(definition, source=source, target=definition.target and target))
