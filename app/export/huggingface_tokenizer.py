"""Writes a pretrained vocabulary as the files of its family's tokenizer, whatever pieces it has gained or lost."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from app.importing.huggingface.tokenizers import M2M_LANGUAGES
from app.runs.checkpoints import Arrays
from data_gen.base.errors import UserError
from data_gen.storage.atomic import write_json
from data_gen.vocabulary.pretrained import Definition, PretrainedVocabulary, Table, is_filler
from data_gen.vocabulary.sentence_piece import parse_model

_BY_TOKEN = ("embedding/table", "embedding/source_table", "embedding/output_table", "embedding/output_bias")
_SPACES = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}


def cannot_hold(reason: str) -> UserError:
    return UserError(f"--format=huggingface cannot hold this model: {reason}. Give --format=ctranslate2.")


def in_tokenizers_order(vocabulary: PretrainedVocabulary, weights: Arrays) -> tuple[PretrainedVocabulary, Arrays]:
    """M2M-100's tokenizer numbers its languages after all other pieces, so pieces that were added must move."""
    definition, table = vocabulary.definition, vocabulary.definition.source
    if definition.tokenizer != "m2m_100":
        return vocabulary, weights
    languages = _m2m_languages(definition)[1]
    ranks = {piece: rank for rank, piece in enumerate(languages, start=1)}
    places = [len(ranks) + 1 if is_filler(piece) else ranks.get(piece, 0) for piece in table.pieces]
    order = sorted(range(len(places)), key=places.__getitem__)
    table = msgspec.structs.replace(table, pieces=[table.pieces[token] for token in order])
    moved = {name: array[order] if name in _BY_TOKEN else array for name, array in weights.items()}
    return PretrainedVocabulary(msgspec.structs.replace(definition, source=table)), moved


def write_tokenizer(folder: Path, vocabulary: PretrainedVocabulary, languages: Sequence[str]) -> None:
    definition = vocabulary.definition
    write = {"t5": _t5, "marian": _marian, "m2m_100": _m2m_100, "nllb": _nllb}[definition.tokenizer]
    named = {"eos_token": definition.eos, "unk_token": definition.unknown, "pad_token": definition.padding}
    others = [piece for piece in definition.source.special if piece not in named.values() and not is_filler(piece)]
    settings = named | {"additional_special_tokens": others, "clean_up_tokenization_spaces": False}
    if definition.tokenizer == "marian":
        settings |= dict(zip(("source_lang", "target_lang"), languages, strict=True))
    write_json(folder / "tokenizer_config.json", settings | write(folder, definition))


def _t5(folder: Path, definition: Definition) -> dict[str, Any]:
    (folder / "spiece.model").write_bytes(definition.source.model)
    _write_tokenizer_file(folder, definition, [])
    sentinels = sum("<extra_id_" in piece for piece in definition.source.special)
    return {"tokenizer_class": "T5Tokenizer", "extra_ids": sentinels}


def _nllb(folder: Path, definition: Definition) -> dict[str, Any]:
    source, target = _language_pair(definition, definition.source.special)
    (folder / "sentencepiece.bpe.model").write_bytes(definition.source.model)
    _write_tokenizer_file(folder, definition, [source])
    return {"tokenizer_class": "NllbTokenizer", "src_lang": source, "tgt_lang": target, "legacy_behaviour": False}


def _m2m_100(folder: Path, definition: Definition) -> dict[str, Any]:
    name, languages = _m2m_languages(definition)
    source, target = _language_pair(definition, definition.source.special)
    # A target language that was added needs nothing of the tokenizer, since the search is told to start with it.
    if source not in languages:
        raise cannot_hold(f"M2M-100's tokenizer has a fixed list of source languages, which lacks {source}")
    pieces = definition.source.pieces
    (folder / "sentencepiece.bpe.model").write_bytes(definition.source.model)
    _write_ids(folder / "vocab.json", pieces[: pieces.index(languages[0])])
    # The tokenizer would number the languages anew if it did not find their ids here.
    added = {str(pieces.index(token)): _added_token(token) for token in languages}
    settings = {"tokenizer_class": "M2M100Tokenizer", "language_codes": name, "added_tokens_decoder": added}
    return settings | {"src_lang": source.strip("_"), "tgt_lang": target.strip("_") if target in languages else None}


def _marian(folder: Path, definition: Definition) -> dict[str, Any]:
    source, target = definition.source, definition.target or definition.source
    (folder / "source.spm").write_bytes(source.model)
    (folder / "target.spm").write_bytes(target.model)
    _write_ids(folder / "vocab.json", source.pieces)
    if separate := source.pieces != target.pieces:
        _write_ids(folder / "target_vocab.json", target.pieces)
    return {"tokenizer_class": "MarianTokenizer", "separate_vocabs": separate}


def _m2m_languages(definition: Definition) -> tuple[str, list[str]]:
    """The name and the tokens of the fixed list of languages that the vocabulary has."""
    for name, codes in M2M_LANGUAGES.items():
        if {*(tokens := [f"__{code}__" for code in codes.split()])} <= {*definition.source.special}:
            return name, tokens
    raise cannot_hold("M2M-100's tokenizer needs all of its language tokens, and the run's vocabulary lacks some")


def _language_pair(definition: Definition, known: Sequence[str]) -> tuple[str, str]:
    for prefix in (pair := (definition.source_prefix, definition.target_prefix)):
        if prefix not in known:
            raise cannot_hold(f"its tokenizer needs one of its own language tokens as a prefix, not {prefix!r}")
    return pair


def _write_ids(path: Path, pieces: Sequence[str]) -> None:
    path.write_bytes(msgspec.json.encode({piece: token for token, piece in enumerate(pieces)}))


def _added_token(piece: str) -> dict[str, Any]:
    return {"content": piece, "special": True} | dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)


def _write_tokenizer_file(folder: Path, definition: Definition, first: list[str]) -> None:
    """`tokenizer.json`. `first` are the tokens that it puts before a sentence."""
    table, model = definition.source, parse_model(definition.source.model)
    pieces = list(table.pieces)
    while is_filler(pieces[-1]):
        pieces.pop()
    ids = {piece: token for token, piece in enumerate(pieces)}
    rules = base64.b64encode(model.normalizer_spec.precompiled_charsmap).decode()

    def template(*sequences: str) -> list[dict[str, Any]]:
        parts = [("SpecialToken", token) for token in first] + [("Sequence", name) for name in sequences]
        return [{kind: {"id": name, "type_id": 0}} for kind, name in [*parts, ("SpecialToken", definition.eos)]]

    content = {
        "version": "1.0",
        "added_tokens": [{"id": ids[piece], **_added_token(piece)} for piece in table.special if piece in ids],
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": rules} if rules else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, _SPACES]},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": template("A"),
            "pair": template("A", "B"),
            "special_tokens": {
                token: {"id": token, "ids": [ids[token]], "tokens": [token]} for token in (*first, definition.eos)
            },
        },
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, _SPACES]},
        "model": _splitting(model, table, ids, definition.unknown),
    }
    (folder / "tokenizer.json").write_bytes(msgspec.json.encode(content))


def _splitting(model: Any, table: Table, ids: dict[str, int], unknown: str) -> dict[str, Any]:
    """How `tokenizer.json` expresses a SentencePiece model."""
    scores, trainer = {entry.piece: entry.score for entry in model.pieces}, model.trainer_spec
    if trainer.model_type != trainer.BPE:
        vocab = [(piece, scores.get(piece, 0.0)) for piece in ids]
        return {"type": "Unigram", "unk_id": ids[unknown], "vocab": vocab, "byte_fallback": trainer.byte_fallback}
    # SentencePiece joins any two neighbours that make a piece, the one with the highest score first.
    usable = (scores.keys() & ids.keys()) - {*table.special}
    merges = [
        f"{piece[:cut]} {piece[cut:]}"
        for piece in sorted(usable, key=lambda piece: (-scores[piece], ids[piece]))
        for cut in range(1, len(piece))
        if piece[:cut] in usable and piece[cut:] in usable
    ]
    splitting = {"type": "BPE", "vocab": ids, "merges": merges, "byte_fallback": trainer.byte_fallback}
    return splitting | {"unk_token": unknown, "fuse_unk": True}
