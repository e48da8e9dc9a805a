"""How a model is told its languages: T5 by words, the multilingual models by a token."""

import re
from collections.abc import Collection, Mapping

import msgspec

from app.config.pretrained import PrefixOptions
from data_gen.base.errors import UserError
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction, Language
from data_gen.vocabulary.pretrained import Definition, PretrainedVocabulary

# By tokenizer: a language token, with its code. Those of `t5` are MADLAD-400's.
_TOKENS = {
    "t5": re.compile(r"<2([a-z]{2,3}(?:[_-]\w+)*)>"),
    "marian": re.compile(r">>(.+)<<"),
    "m2m_100": re.compile(r"__(\w+)__"),
    "nllb": re.compile(r"([a-z]{2,3}_[A-Z][a-z]{3})"),
}
# What a model means by a code that is not the standard's. NLLB's Santali is not in the script that its code names.
_MEANT = {"pob": "pt-BR", "ns": "nso", "sat_Beng": "sat"}


def language_of(code: str) -> Language:
    """Of a code that a model's files give."""
    return Language(_MEANT.get(code, code))


def code_for(language: Language, codes: Collection[str]) -> str | None:
    """The model's code for a language, if it has one."""
    if language in codes:
        return language
    by_language: dict[str, str] = {language_of(code): code for code in codes}
    found = language.closest_in_script(by_language)
    # NLLB names a script for every language, so where it has only one, a code without a script means that.
    if not found and language.tag == language.iso639 and all(map(_TOKENS["nllb"].fullmatch, codes)):
        found = language.closest(by_language)
    return by_language[found] if found else None


def language_tokens(definition: Definition) -> dict[str, str]:
    """The model's language tokens, by their codes."""
    candidates = definition.source.pieces if definition.tokenizer == "t5" else definition.source.special
    return {match[1]: match[0] for match in map(_TOKENS[definition.tokenizer].fullmatch, candidates) if match}


def directed(
    definition: Definition, directions: Directions, given: PrefixOptions, known: Mapping[Direction, PrefixOptions]
) -> PretrainedVocabulary:
    """The vocabulary with the prefixes that are given, or else the `known` ones, or else those for the languages."""
    if len(directions) > 1 and given != PrefixOptions():
        raise UserError("--source_prefix and --target_prefix fit one direction. Remove them, or list fewer languages.")
    tokens, found, targets = language_tokens(definition), [], dict[tuple[str, str], Language]()
    for each in directions:
        usual = known.get(each, PrefixOptions())
        own = PrefixOptions(given.source_prefix or usual.source_prefix, given.target_prefix or usual.target_prefix)
        prefixes = _prefixes(definition, tokens, each, own)
        if (other := targets.setdefault(prefixes, each.target)) != each.target:
            raise UserError(
                f"this model has no token that tells {other} from {each.target}. Give a run for each of them, "
                "or a model that has several target languages."
            )
        found.append((str(each.source), str(each.target), *prefixes))
    first = {"source_prefix": found[0][2], "target_prefix": found[0][3]}
    return PretrainedVocabulary(
        msgspec.structs.replace(definition, **first, prefixes=found if found[1:] else msgspec.UNSET)
    )


def as_given(vocabulary: PretrainedVocabulary, direction: Direction) -> PrefixOptions:
    """The flags that would give a direction the prefixes that it has."""
    return PrefixOptions(*(prefix or "none" for prefix in vocabulary.towards(direction).prefixes))


def _prefixes(
    definition: Definition, tokens: Mapping[str, str], direction: Direction, given: PrefixOptions
) -> tuple[str, str]:
    (source_lang, target_lang), both_sides = direction, definition.tokenizer in ("m2m_100", "nllb")

    def token(flag: str, language: Language, by_hand: str) -> str:
        if code := code_for(language, tokens):
            return tokens[code]
        raise UserError(
            f"--{flag}={language}: the model has no token for this language. Its {len(tokens)} tokens include "
            f"{', '.join(list(tokens.values())[:3])}. Check the code, or name a related language's as --{by_hand}. "
            f"When fine-tuning, --extend_vocabulary={language}:RELATED adds a token."
        )

    def checked(flag: str, prefix: str | None) -> str:
        words = prefix.split() if prefix and prefix != "none" else []
        for word in words:
            if (both_sides or _TOKENS[definition.tokenizer].fullmatch(word)) and word not in tokens.values():
                example = f"Give one such as {next(iter(tokens.values()))}" if tokens else "It has none"
                raise UserError(f"--{flag}: {word} is not a language token of this model. {example}.")
        return " ".join(words)

    source, target = given.source_prefix, given.target_prefix
    if both_sides:
        source = source or token("source_lang", source_lang, "source_prefix")
        target = target or token("target_lang", target_lang, "target_prefix")
    elif target not in (None, "none"):
        raise UserError("--target_prefix is for M2M-100 and NLLB. This model takes its language from --source_prefix.")
    elif not source and tokens:
        source = token("target_lang", target_lang, "source_prefix")
    elif not source and definition.tokenizer == "t5":
        source = f"translate {source_lang.english_name} to {target_lang.english_name}:"
    return checked("source_prefix", source), checked("target_prefix", target)
