"""Describes a dataset to a person."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from data_gen.dataset.manifest import in_order
from data_gen.vocabulary import tag_token

if TYPE_CHECKING:
    from data_gen.dataset.reader import EvalSet


def summarise(manifest: dict[str, Any], sets: Mapping[str, Sequence["EvalSet"]]) -> list[str]:
    vocabulary = manifest["vocabulary"]
    lines = [
        f"Dataset {manifest['fingerprint'][:12]}: {manifest['source_lang']} to {manifest['target_lang']}, "
        f"with a vocabulary of {vocabulary['size']:,} pieces"
    ]
    for name, entry in in_order(manifest["corpora"]).items():
        lines.append(
            f"Corpus {name}{_tagged(entry['tag'])}: {entry['read']:,} pairs read, {entry['kept']:,} kept; "
            f"{entry['source']['tokens']:,} source and {entry['target']['tokens']:,} target tokens"
        )
        for verb in ("dropped", "repaired"):
            for reason, count in entry[verb].items():
                places = [example["where"] for example in entry["examples"].get(reason, [])]
                places += ["..."] if count > len(places) else []
                lines.append(f"  {verb} {count:,}: {reason.replace('_', ' ')} ({', '.join(places)})")
    lines += [f"{role.capitalize()} set {_described(each)}" for role in sets for each in sets[role]]
    return lines + [f"Warning: {warning}" for warning in manifest["warnings"]]


def _described(each: "EvalSet") -> str:
    references = f", {len(each.references)} references" if len(each.references) > 1 else ""
    return f"{each.name}{_tagged(each.tag)}: {len(each.sources):,} sentences{references}"


def _tagged(tag: str | None) -> str:
    return f", tagged {tag_token(tag)}" if tag else ""
