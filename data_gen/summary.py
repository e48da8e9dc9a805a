"""Describes a dataset to a person."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from data_gen.vocabulary import tag_token

if TYPE_CHECKING:
    from data_gen.dataset import EvalSet


def summarise(manifest: dict[str, Any], sets: Sequence[tuple[str, "EvalSet"]]) -> list[str]:
    vocabulary = manifest["vocabulary"]
    lines = [
        f"Dataset {manifest['fingerprint'][:12]}: {manifest['source_lang']} to {manifest['target_lang']}, "
        f"with a vocabulary of {vocabulary['size']:,} pieces"
    ]
    for name, entry in sorted(manifest["corpora"].items(), key=lambda item: item[1]["index"]):
        lines.append(
            f"Corpus {name}{_tagged(entry['tag'])}: {entry['read']:,} pairs read, {entry['kept']:,} kept; "
            f"{entry['source']['tokens']:,} source and {entry['target']['tokens']:,} target tokens"
        )
        for verb in ("dropped", "repaired"):
            for reason, count in entry[verb].items():
                places = ", ".join(example["where"] for example in entry["examples"][reason])
                more = ", ..." if count > len(entry["examples"][reason]) else ""
                lines.append(f"  {verb} {count:,}: {reason.replace('_', ' ')} ({places}{more})")
    for role, each in sets:
        references = f", {len(each.references)} references" if len(each.references) > 1 else ""
        lines.append(f"{role} set {each.name}{_tagged(each.tag)}: {len(each.sources):,} sentences{references}")
    return lines + [f"Warning: {warning}" for warning in manifest["warnings"]]


def _tagged(tag: str | None) -> str:
    return f", tagged {tag_token(tag)}" if tag else ""
