"""Fits the vocabulary and the embeddings of a warm start to the new corpus, before step 0."""

import collections
import dataclasses
import logging
import zlib
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from app.config.pretrained import PrefixOptions
from app.config.settings import Settings
from app.config.training import AdaptationOptions
from app.importing.huggingface.prefixes import as_given, code_for, directed, language_tokens
from app.jobs.data import chosen_flags
from app.jobs.parent import Parent
from app.training.freezing import frozen_weights
from data_gen.base.errors import UserError
from data_gen.build.stages import sample_text
from data_gen.options import DataOptions
from data_gen.text.directions import Directions, language_tag
from data_gen.text.languages import Language
from data_gen.vocabulary import Vocabulary, adapting, pieces, tag_token
from data_gen.vocabulary.adapting import Adaptable
from data_gen.vocabulary.pretrained import PretrainedVocabulary, Table

log = logging.getLogger(__name__)

_NOISE = 0.3  # As a share of the spread of the old embeddings.
_MOST_UNSEEN = 0.03  # The share of the tokens of new text that trimming may remove without a warning.


def adapted(parent: Parent, directions: Directions, settings: Settings, built: Vocabulary | None) -> Parent:
    """With the tags or prefixes of the directions, and the characters that the corpus needs, unless more is asked.

    `built` is the vocabulary of a dataset that exists.
    """
    old, options, data = parent.vocabulary, settings.section(AdaptationOptions), settings.section(DataOptions)
    if not isinstance(old, Adaptable):
        if options == AdaptationOptions():
            return parent
        raise UserError(
            "--extend_vocabulary and --trim_vocabulary need a SentencePiece vocabulary, and this run has "
            "tensor2tensor's. Remove them."
        )
    can_learn = "embedding/table" not in frozen_weights(settings.values.get("freeze", ()), parent.weights)
    if options.extend_vocabulary and not can_learn:
        raise UserError("with --freeze=embedding, what --extend_vocabulary adds cannot be learnt. Remove one.")
    vocabulary, given = old, chosen_flags(settings)
    related: dict[str, list[str]] = {}  # The pieces that each new token starts from.
    for language, relative in options.new_languages.items():
        token, related[token] = _new_token(vocabulary, Language(language), Language(relative), directions, data)
        vocabulary = adapting.with_token(vocabulary, token, like=related[token][0])
    if isinstance(vocabulary, PretrainedVocabulary):
        vocabulary = _directed(parent, vocabulary, directions, settings.section(PrefixOptions), related)
    elif can_learn:
        for token, origins in _new_tags(vocabulary, parent.record.directions, directions).items():
            if not built or token in built.pieces():
                vocabulary, related[token] = adapting.with_token(vocabulary, token, like=origins[0]), origins
    for token, origins in related.items():
        log.info("The new token %s starts from %s.", token.lstrip("▁"), "".join(origins).replace("▁", " ").strip())
    if options.new_pieces or options.trim_vocabulary:
        vocabulary = _fitted(vocabulary, options, data, given)
    elif can_learn and not adapting.can_spell_all(vocabulary):
        if isinstance(built, Adaptable) and _adds_only_characters(vocabulary, built):
            vocabulary = built
        elif not built and (data.train or data.download):
            vocabulary = _spelling(vocabulary, *sample_text(data, given))
    if vocabulary.sha256 == old.sha256:
        return parent
    changed = dataclasses.replace(parent, vocabulary=vocabulary, vocabulary_file=None)
    if adapting.tables(vocabulary) == adapting.tables(old):  # Only the prefixes differ.
        return changed

    source, target = zip(adapting.tables(old), adapting.tables(vocabulary), strict=True)
    if "embedding/source_table" not in parent.weights and source[1].pieces != target[1].pieces:
        raise UserError("this model has two vocabularies but one embedding, so they cannot be extended or trimmed.")
    weights = dict(parent.weights)
    for key in ("source_table", "table", "output_table", "output_bias"):
        if (name := f"embedding/{key}") in weights:
            before, after = source if key == "source_table" else target
            weights[name] = _rows(weights[name], before, after, related)
    return dataclasses.replace(changed, weights=weights)


def _directed(
    parent: Parent, vocabulary: PretrainedVocabulary, directions: Directions, given: PrefixOptions, new: Collection[str]
) -> PretrainedVocabulary:
    """A direction keeps the prefixes that it has, unless there are `new` tokens."""
    known = {each: as_given(vocabulary, each) for each in directions if each in parent.record.directions and not new}
    vocabulary = directed(vocabulary.definition, directions, given, known)
    if unused := {*new}.difference(_prefix_words(vocabulary)):
        raise UserError(
            f"--extend_vocabulary adds {min(unused)}, which a model from {directions} would never read. "
            "Check --source_lang and --target_lang."
        )
    return vocabulary


def _prefix_words(vocabulary: PretrainedVocabulary) -> list[str]:
    others = (prefix for each in vocabulary.definition.prefixes or () for prefix in each[2:])
    return " ".join([*vocabulary.prefixes, *others]).split()


def _tag_piece(language: str) -> str:
    return f"▁{tag_token(language_tag(language))}"


def _new_tags(vocabulary: Adaptable, parents: Directions, directions: Directions) -> dict[str, list[str]]:
    """Each starts from the tag of its own language in another variety, or from all tags, or from its letters."""
    names, found = vocabulary.pieces(), {}
    whole = [each for each in parents.tagged if _tag_piece(each) in names]
    for language in (each for each in directions.tagged if each not in parents.tagged):
        if (token := _tag_piece(language)) not in names:
            alike, (ids,) = language.closest(whole), vocabulary.encode([token[1:]])
            found[token] = [*map(_tag_piece, [alike] if alike else whole)] or [names[number] for number in ids]
    return found


def _new_token(
    vocabulary: Adaptable, language: Language, relative: Language, directions: Directions, data: DataOptions
) -> tuple[str, list[str]]:
    """The language's token, written as the model writes the others, and the pieces that it starts from."""
    flag = f"--extend_vocabulary={language}:{relative}"
    if not isinstance(vocabulary, PretrainedVocabulary):
        tag, origin = str(language), str(relative)
        if tag not in " ".join(data.tags.values()).split():
            if language not in directions.tagged:
                raise UserError(f"{flag} adds a tag that no corpus has. Add --corpus_tag=NAME:{language}.")
            tag, origin = language_tag(tag), language_tag(origin)
        names, (ids,) = vocabulary.pieces(), vocabulary.encode([tag_token(origin)])
        if (token := f"▁{tag_token(tag)}") in names:
            raise UserError(f"{flag}: the model has the tag {tag_token(tag)} already. Remove the flag.")
        return token, [names[number] for number in ids]
    if not (tokens := language_tokens(vocabulary.definition)):
        raise UserError(f"{flag}: this model has no language tokens, and needs none. Give a number of pieces.")
    if known := code_for(language, tokens):
        raise UserError(f"{flag}: the model has the token {tokens[known]} already. Remove the flag.")
    if not (relative_code := code_for(relative, tokens)):
        examples = ", ".join(list(tokens)[:3])
        raise UserError(f"{flag}: the model has no token for {relative}. Name a language that it has: {examples}...")
    if not language.iso639:
        raise UserError(f"{flag}: {language} is not a language code. For a language without one, use qaa.")
    code = f"{language.three_letters}_{language.script}" if vocabulary.definition.tokenizer == "nllb" else language
    return tokens[relative_code].replace(relative_code, code), [tokens[relative_code]]


def _spelling(vocabulary: Adaptable, sources: Sequence[str], targets: Sequence[str]) -> Adaptable:
    whole = adapting.with_characters(vocabulary, sources, targets)
    sides = zip(adapting.tables(vocabulary), adapting.tables(whole), strict=True)
    if added := sorted({piece for old, new in sides for piece in {*new.pieces} - {*old.pieces}}):
        log.info("The vocabulary gains %d characters that the corpus needs: %s", len(added), " ".join(added[:20]))
    return whole


def _adds_only_characters(old: Adaptable, new: Adaptable) -> bool:
    """Whether `new` may be what an earlier run made of `old` for the same dataset."""
    prefixes = [_prefix_words(each) if isinstance(each, PretrainedVocabulary) else [] for each in (old, new)]
    for before, after in zip(adapting.tables(old), adapting.tables(new), strict=True):
        # Marian's list may also gain pieces that one of its models had already.
        added = {*after.pieces}.difference(before.pieces, *(pieces.names(each.model) for each in adapting.tables(old)))
        if {*before.pieces} - {*after.pieces} or any(len(piece) > 1 for piece in added):
            return False
    return old.kind == new.kind and prefixes[0] == prefixes[1]


def _fitted(vocabulary: Adaptable, options: AdaptationOptions, data: DataOptions, given: Collection[str]) -> Adaptable:
    if not (data.train or data.download):
        raise UserError("--extend_vocabulary and --trim_vocabulary learn from the corpus. Give --train or --download.")
    sources, targets = sample_text(data, given)
    before = vocabulary

    def tokens(each: Adaptable) -> str:
        counts = (sum(map(len, side.encode(texts))) for side, texts in ((each.source, sources), (each.target, targets)))
        return " and ".join(f"{count:,}" for count in counts)

    if options.new_pieces:
        vocabulary = adapting.extended(vocabulary, sources, targets, options.new_pieces)
        log.info(
            "The vocabulary gains %s pieces. The two sides of %s pairs now take %s tokens, in place of %s.",
            *(f"{vocabulary.size - before.size:,}", f"{len(sources):,}", tokens(vocabulary), tokens(before)),
        )
    vocabulary = _spelling(vocabulary, sources, targets)
    if options.trim_vocabulary:
        size, keep = vocabulary.size, []
        if isinstance(vocabulary, PretrainedVocabulary):
            keep = [*language_tokens(vocabulary.definition).values()]
            sources = [*sources, *_prefix_words(vocabulary)]
        vocabulary = adapting.trimmed(vocabulary, sources, targets, keep)
        log.info("The vocabulary is trimmed from %s to %s pieces.", f"{size:,}", f"{vocabulary.size:,}")
        if (unseen := _unseen_share(vocabulary.target.encode(targets))) > _MOST_UNSEEN:
            log.warning(
                "the corpus is small for --trim_vocabulary: about %.0f%% of the tokens of new text are not in it, and "
                "the model must spell those out. Without that flag it trains more slowly, and keeps its words.",
                100 * unseen,
            )
    return vocabulary


def _unseen_share(sentences: Sequence[Sequence[int]]) -> float:
    """Good and Turing's estimate: as many tokens of new text are new as tokens of this text occur only once."""
    counts = collections.Counter(number for ids in sentences for number in ids)
    return sum(count == 1 for count in counts.values()) / max(1, counts.total())


def _rows(weight: np.ndarray, old: Table, new: Table, related: Mapping[str, Sequence[str]]) -> np.ndarray:
    """An old piece keeps its row. A new one gets the mean of the rows that stood for it."""
    ids = {piece: number for number, piece in enumerate(old.pieces)}
    rows = weight[[ids.get(piece, 0) for piece in new.pieces]]
    added = {piece: number for number, piece in enumerate(new.pieces) if piece not in ids}
    some = weight[:: 1 + len(weight) // 10_000]
    mean, spread = some.mean(axis=0), some.std(axis=0)
    for (piece, number), spelling in zip(added.items(), pieces.spellings(old.model, list(added)), strict=True):
        origins = [ids[part] for part in related.get(piece, spelling) if part in ids]
        rows[number] = weight[origins].mean(axis=0) if origins else mean
        if piece not in related and "".join(old.pieces[origin] for origin in origins) != piece:
            # Pieces with characters that the model never saw would otherwise start alike.
            noise = np.random.RandomState(zlib.crc32(piece.encode())).standard_normal(spread.shape)
            rows[number] += _NOISE * spread * noise
    return rows
