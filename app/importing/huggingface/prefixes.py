"""How a model is told its languages: T5 by words, the multilingual models by a token."""

import re
from collections.abc import Iterable

import langcodes
import msgspec

from app.config.pretrained import PrefixOptions
from data_gen.base.errors import UserError
from data_gen.vocabulary.pretrained import Definition, PretrainedVocabulary

# By tokenizer: a language token, with its code. Those of `t5` are MADLAD-400's.
_TOKENS = {
    "t5": re.compile(r"<2([a-z]{2,3}(?:[_-]\w+)*)>"),
    "marian": re.compile(r">>(.+)<<"),
    "m2m_100": re.compile(r"__(\w+)__"),
    "nllb": re.compile(r"([a-z]{2,3}_[A-Z][a-z]{3})"),
}


def language_tokens(definition: Definition) -> dict[str, str]:
    """The model's language tokens, by their codes."""
    candidates = definition.source.pieces if definition.tokenizer == "t5" else definition.source.special
    return {match[1]: match[0] for match in map(_TOKENS[definition.tokenizer].fullmatch, candidates) if match}


def nearest_code(language: str, codes: Iterable[str]) -> str | None:
    """The code for the same language and script, however it is spelt: `de`, `deu` or `deu_Latn`."""
    codes = list(codes)
    if language in codes or not langcodes.tag_is_valid(language):
        return language if language in codes else None
    wanted = langcodes.Language.get(language).prefer_macrolanguage()
    distances = {}
    for code in filter(langcodes.tag_is_valid, codes):
        offered = langcodes.Language.get(code).prefer_macrolanguage()
        distance = wanted.distance(offered)
        # A distance of 1 is another name for the language, as `no` is for `nb`.
        is_same = distance <= 1 or offered.language == wanted.language
        if is_same and offered.maximize().script == wanted.maximize().script:
            distances[code] = distance
    return min(distances, key=distances.__getitem__, default=None)


def directed(definition: Definition, source_lang: str, target_lang: str, given: PrefixOptions) -> PretrainedVocabulary:
    """The vocabulary with the prefixes that are given, and otherwise those for the languages."""
    tokens, both_sides = language_tokens(definition), definition.tokenizer in ("m2m_100", "nllb")

    def token(flag: str, language: str, by_hand: str) -> str:
        if code := nearest_code(language, tokens):
            return tokens[code]
        raise UserError(
            f"--{flag}={language}: the model has no token for this language. Its {len(tokens)} tokens include "
            f"{', '.join(list(tokens.values())[:3])}. Check the code, or name a related language's as --{by_hand}. "
            f"When fine-tuning, --extend_vocabulary={language}:RELATED adds a token."
        )

    source, target = given.source_prefix, given.target_prefix
    if both_sides:
        source = source or token("source_lang", source_lang, "source_prefix")
        target = target or token("target_lang", target_lang, "target_prefix")
    elif target not in (None, "none"):
        raise UserError("--target_prefix is for M2M-100 and NLLB. This model takes its language from --source_prefix.")
    elif not source and tokens:
        source = token("target_lang", target_lang, "source_prefix")
    elif not source and definition.tokenizer == "t5":
        source = f"translate {_name(source_lang)} to {_name(target_lang)}:"
    prefixes = {"source_prefix": source, "target_prefix": target}
    prefixes = {flag: "" if text in (None, "none") else " ".join(str(text).split()) for flag, text in prefixes.items()}
    for flag, text in prefixes.items():
        for word in str(text).split():
            if (both_sides or _TOKENS[definition.tokenizer].fullmatch(word)) and word not in tokens.values():
                example = f"Give one such as {next(iter(tokens.values()))}" if tokens else "It has none"
                raise UserError(f"--{flag}: {word} is not a language token of this model. {example}.")
    return PretrainedVocabulary(msgspec.structs.replace(definition, **prefixes))


def _name(code: str) -> str:
    return langcodes.Language.get(code).language_name() if langcodes.tag_is_valid(code) else code
