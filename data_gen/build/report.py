"""The warnings and errors about how much of a corpus was dropped."""

from collections.abc import Mapping

from data_gen.build.cleaning import REMEDIES
from data_gen.build.tally import Tally
from data_gen.errors import UserError

_LARGE_SHARE = 0.2


def _account(dropped: Tally) -> str:
    ranked = sorted(dropped.counts.items(), key=lambda item: (-item[1], item[0]))
    counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in ranked)
    reason = ranked[0][0]
    remedy = f", or {REMEDIES[reason]}" if reason in REMEDIES else ""
    return f"({counts}). Look at {dropped.examples[reason][0]['where']}{remedy}."


def loss_warnings(name: str, read: int, dropped: Tally) -> list[str]:
    lost = dropped.counts.total()
    if not read:
        return [f"Corpus {name} is empty, and is left out."]
    if lost == read:
        return [f"Corpus {name} is left out: all of its {read:,} pairs were dropped {_account(dropped)}"]
    if lost > _LARGE_SHARE * read:
        return [f"Corpus {name} lost {lost / read:.0%} of its pairs {_account(dropped)}"]
    return []


def nothing_left(dropped: Mapping[str, Tally]) -> UserError:
    causes = [
        f"Every pair of corpus {name} was dropped {_account(tally)}"
        if tally.counts
        else f"Corpus {name} is empty. Check --train."
        for name, tally in dropped.items()
    ]
    return UserError(" ".join(["No training pair is left.", *causes]))
