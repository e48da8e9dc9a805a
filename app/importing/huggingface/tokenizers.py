"""Reads the four kinds of tokenizer as one kind of vocabulary."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from app.importing.huggingface.family import Config
from app.importing.huggingface.files import ModelFiles
from data_gen.base.errors import UserError
from data_gen.vocabulary.pieces import names, with_tokens
from data_gen.vocabulary.pretrained import Definition, Table, filler
from data_gen.vocabulary.sentence_piece import parse_model

# M2M-100's tokenizer numbers these after its vocab.json. Its files need not list them.
M2M_LANGUAGES = {
    "m2m100": (
        "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu "
        "hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt "
        "ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu"
    ),
    "wmt21": "en ha is ja cs ru zh de",
}
_SPECIAL = re.compile(
    r"</?s>|<pad>|<unk>|<mask>|<unused_row_[0-9]+>|▁?<extra_id_[0-9]+>"
    r"|>>.+<<|__[a-z]{2,3}__|[a-z]{3}_[A-Z][a-z]{3}"
)
_UNKNOWN = "<unk>"


class _Added(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _Splitting(msgspec.Struct):
    vocab: list[tuple[str, float]] | dict[str, int]  # Of a unigram model, or of BPE.
    byte_fallback: bool = False


class _TokenizerFile(msgspec.Struct):
    """`tokenizer.json`."""

    model: _Splitting
    added_tokens: list[_Added] = []
    normalizer: dict[str, Any] | None = None


def read_definition(files: ModelFiles, config: Config) -> Definition:
    """Without prefixes, which depend on the languages."""
    settings = Config(files.name, files.optional_json("tokenizer_config.json"))
    settings.require(legacy_behaviour=False, do_lower_case=False, sp_model_kwargs={})
    kind: Any = config.get("model_type", "").replace("mt5", "t5")
    if kind == "m2m_100" and not files.has("vocab.json"):
        kind = "nllb"
    read = {"t5": _t5, "marian": _marian, "m2m_100": _m2m_100, "nllb": _nllb}[kind]
    source, target = read(files, config, settings)

    generation = Config(files.name, {**config.values, **files.optional_json("generation_config.json")})
    pieces = (target or source).pieces

    def piece(key: str, token: Any) -> str:
        token = token[0] if isinstance(token, list) and len(token) == 1 else token
        if type(token) is not int or not 0 <= token < len(pieces):
            raise generation.refusal(key, "the id of one token")
        return pieces[token]

    def named(key: str, default: str) -> str:
        value = generation.values.get(key)
        return default if value is None else piece(key, value)

    eos, padding = named("eos_token_id", "</s>"), named("pad_token_id", "<pad>")
    start = named("decoder_start_token_id", eos if kind in ("m2m_100", "nllb") else padding)
    words: list[Any] = generation.get("bad_words_ids", [])
    banned = [piece("bad_words_ids", word) for word in words]
    return Definition(kind, eos, _UNKNOWN, padding, start, source, target, sorted(set(banned) - {eos}))


_Tables = tuple[Table, Table | None]


def _t5(files: ModelFiles, config: Config, settings: Config) -> _Tables:
    if files.has("tokenizer.json"):
        return _from_tokenizer_file(files, config, "spiece.model"), None
    model = files.path("spiece.model").read_bytes()
    pieces = _pieces_of(files, model)
    if "<extra_id_0>" not in pieces:
        pieces += [f"<extra_id_{n}>" for n in reversed(range(min(settings.get("extra_ids", 100), 10_000)))]
    # The tokenizer may count more sentinels than the model has rows for.
    return _table(files, model, _numbered(pieces[: _rows(config)]), _rows(config)), None


def _nllb(files: ModelFiles, config: Config, _settings: Config) -> _Tables:
    return _from_tokenizer_file(files, config, "sentencepiece.bpe.model"), None


def _m2m_100(files: ModelFiles, config: Config, settings: Config) -> _Tables:
    ids = files.json("vocab.json", dict[str, int])
    codes = M2M_LANGUAGES[settings.choice("language_codes", "m2m100", M2M_LANGUAGES)].split()
    ids |= {f"__{code}__": len(ids) + n for n, code in enumerate(codes)}
    return _table(files, files.path("sentencepiece.bpe.model").read_bytes(), ids, _rows(config)), None


def _marian(files: ModelFiles, config: Config, settings: Config) -> _Tables:
    source_model, target_model = (files.path(f"{side}.spm").read_bytes() for side in ("source", "target"))
    source_ids = files.json("vocab.json", dict[str, int])
    separate = settings.get("separate_vocabs", False)
    target_ids = files.json("target_vocab.json", dict[str, int]) if separate else source_ids
    shared = config.get("share_encoder_decoder_embeddings", True)
    target_rows = _rows(config) if shared else config.get("decoder_vocab_size", _rows(config))
    return _table(files, source_model, source_ids, _rows(config)), _table(files, target_model, target_ids, target_rows)


def _from_tokenizer_file(files: ModelFiles, config: Config, original: str) -> Table:
    """`tokenizer.json` gives the ids. Transformers 5 saves no SentencePiece model beside it, so one is then made."""
    file: _TokenizerFile = files.json("tokenizer.json", _TokenizerFile)
    vocab = file.model.vocab
    # BPE merges first what was learnt first, and SentencePiece expresses that as a score.
    scores = {piece: -float(token) for piece, token in vocab.items()} if isinstance(vocab, dict) else dict(vocab)
    ids = dict(vocab) if isinstance(vocab, dict) else _numbered(piece for piece, _ in vocab)
    ids |= {token.content: token.id for token in file.added_tokens}
    special = {token.content for token in file.added_tokens if token.special} | set(filter(_SPECIAL.fullmatch, ids))
    scores = {piece: score for piece, score in scores.items() if piece not in special}
    model = files.path(original).read_bytes() if files.has(original) else b""
    if not model or not scores.keys() <= set(_pieces_of(files, model)):
        model = _sentencepiece_model(files, file, scores)
    if added := {token.content for token in file.added_tokens} - special - scores.keys():
        model = with_tokens(model, sorted(added.difference(_pieces_of(files, model))))
    return _table(files, model, ids, _rows(config), special)


def _sentencepiece_model(files: ModelFiles, file: _TokenizerFile, scores: Mapping[str, float]) -> bytes:
    model = parse_model(b"")
    kinds, trainer = model.SentencePiece, model.trainer_spec
    trainer.model_type = trainer.BPE if isinstance(file.model.vocab, dict) else trainer.UNIGRAM
    trainer.byte_fallback = file.model.byte_fallback
    model.pieces.add(piece=_UNKNOWN, type=kinds.UNKNOWN)
    for piece, score in scores.items():
        is_byte = file.model.byte_fallback and re.fullmatch(r"<0x[0-9A-F]{2}>", piece)
        model.pieces.add(piece=piece, score=score, type=kinds.BYTE if is_byte else kinds.NORMAL)
    for step in file.normalizer.get("normalizers", [file.normalizer]) if file.normalizer else ():
        # Published tokenizers strip and replace only white space, which SentencePiece does by itself.
        Config(files.name, {"normalizer": step.get("type")}).choice(
            "normalizer", "", ["Precompiled", "Strip", "Replace"]
        )
        if rules := step.get("precompiled_charsmap"):
            model.normalizer_spec.precompiled_charsmap = base64.b64decode(rules)
    return model.SerializeToString(deterministic=True)


def _table(files: ModelFiles, model: bytes, ids: Mapping[str, int], rows: int, special: Iterable[str] = ()) -> Table:
    by_id, named = {token: piece for piece, token in ids.items()}, set(special)
    if beyond := [piece for piece, token in ids.items() if not 0 <= token < rows and not _SPECIAL.fullmatch(piece)]:
        raise UserError(
            f"{files.name}: the tokenizer gives {beyond[0]!r} the id {ids[beyond[0]]}, but the model has only "
            f"{rows:,} tokens. Save the model together with its own tokenizer."
        )
    pieces = [by_id[token] if token in by_id else filler(token) for token in range(rows)]
    not_text = [piece for piece in pieces if piece in named or _SPECIAL.fullmatch(piece)]
    return Table(model, pieces, not_text)


def _rows(config: Config) -> int:
    return config.get("vocab_size", 0)


def _numbered(pieces: Iterable[str]) -> dict[str, int]:
    return {piece: token for token, piece in enumerate(pieces)}


def _pieces_of(files: ModelFiles, model: bytes) -> list[str]:
    try:
        return names(model)
    except DecodeError:
        raise UserError(f"the SentencePiece model of {files.name} is damaged. Download or save it again.") from None
