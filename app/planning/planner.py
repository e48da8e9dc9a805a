"""Applies --time_budget to a new run, in three stages: before the dataset, after it, and after the trial steps."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from app.config.decoding import TUNED
from app.config.model import ModelOptions
from app.config.run_options import RunOptions
from app.config.settings import section_of
from app.config.training import BatchOptions
from app.inputs.augmentation import can_augment
from app.inputs.rows import NARROWEST, quickest_row_length
from app.planning import budget, recipe
from app.planning.budget import Choice
from app.planning.machine import Machine
from data_gen.build import vocabulary_stage
from data_gen.build.stages import survey_text
from data_gen.dataset import Dataset, EvalSet
from data_gen.options import DataOptions

log = logging.getLogger(__name__)

_SAMPLED_PAIRS = 500_000  # Of each corpus. More text hardly changes the vocabulary's size.


@dataclasses.dataclass
class Planner:
    """Each stage returns the values that it chose, by flag name."""

    seconds: float
    machine: Machine
    choices: dict[str, Choice] = dataclasses.field(default_factory=dict)

    @property
    def trial_seconds(self) -> float:
        """How long to time the step for."""
        return min(self.seconds / 50, 30)

    def for_data(self, data_dir: Path, given: Mapping[str, Any], learns_vocabulary: bool) -> dict[str, Any]:
        """A dataset or a vocabulary that is already built stays as it is."""
        options = section_of(DataOptions, given)
        if Dataset.exists(data_dir):
            return self._of_dataset(Dataset.open(data_dir), given, learns_vocabulary)
        if not (options.train or options.download):
            return {}
        sampled = dataclasses.replace(options, limit=min(options.limit or _SAMPLED_PAIRS, _SAMPLED_PAIRS))
        text = recipe.Text.of(*survey_text(sampled, {*given, "limit"}))
        choices = recipe.for_text(text, self.machine, self.seconds, given)
        if not learns_vocabulary or vocabulary_stage.stored_alone(data_dir):
            choices.pop("vocab_size", None)
        return self._noted(choices)

    def _of_dataset(self, dataset: Dataset, given: Mapping[str, Any], learns_vocabulary: bool) -> dict[str, Any]:
        """What plan.flags needs to build the same dataset in another folder."""
        made = (dataset.manifest.get("recipe") or {}).get("options", {}) if "data_dir" not in given else {}
        names = ("vocab_size", "hold_out") if learns_vocabulary and not given.get("vocab_file") else ("hold_out",)
        taken = {*given, "hold_out"} if given.get("dev") else {*given}
        self._noted({n: Choice(made[n], "as the dataset was built") for n in names if made.get(n) and n not in taken})
        return {}

    def for_training(
        self, dataset: Dataset, has_dev: bool, given: Mapping[str, Any], defaults: Mapping[str, Any], fine_tuning: bool
    ) -> dict[str, Any]:
        """`defaults` were chosen for pretrained weights. When `fine_tuning`, `given` has the parent's model."""
        corpus = recipe.Corpus(
            sum(len(each.target.ids) for each in dataset.corpora),
            sum(len(each.source.ids) for each in dataset.corpora),
            max(each.target.longest for each in dataset.corpora),
            dataset.vocabulary.size,
            can_augment(dataset.vocabulary, dataset.tags.values()),
        )
        chosen = self._noted({name: Choice(value, "for pretrained weights") for name, value in defaults.items()})
        if not fine_tuning:
            chosen |= self._noted(recipe.for_new_model(corpus, self.machine, self.seconds, given))
        values = {"batch_tokens": BatchOptions.batch_tokens, **chosen, **given}
        model = section_of(ModelOptions, values)
        if "row_length" not in given:
            length = quickest_row_length(dataset.corpora, values["batch_tokens"], model.hidden_size, self.seconds)
            length = length or (NARROWEST if corpus.longest < NARROWEST else 0)  # Joined sentences need room.
            chosen |= self._noted({"row_length": Choice(length, "the quickest for these sentence lengths")})
        return chosen | self._noted(recipe.for_any_model(model, corpus, self.machine, has_dev, values))

    def for_course(
        self,
        options: RunOptions,
        given: Mapping[str, Any],
        dataset: Dataset,
        sets: tuple[Sequence[EvalSet], Sequence[EvalSet]],
        spent: float,
        speed: tuple[float, float],
        fine_tuning: bool,
    ) -> dict[str, Any]:
        """`sets` are the dev and the test sets, and `speed` the seconds and the epochs of a step."""

        def tokens(members: Sequence[EvalSet]) -> int:
            return sum(len(ids) + 1 for each in members for ids in dataset.vocabulary.encode(each.references[0]))

        dev, test = sets
        sentence = tokens(dev[:1]) / len(dev[0].sources) if dev else 0
        costs = budget.Costs.estimate(spent, speed[0], options, tokens(dev), tokens(test), sentence)
        tunes = dev and not {*TUNED, "tune_search"} & {*given} and options.search.beam_size > 1
        chosen = self._noted(budget.tuning(self.seconds, costs, len(dev[0].sources)) if tunes else {})
        costs = costs.with_tuning(min({**chosen, **given}.get("tune_search", 0), len(dev[0].sources)) if dev else 0)
        return chosen | self._noted(budget.choose(self.seconds, costs, given, 1 / speed[1], fine_tuning))

    def announce(self, flags: Mapping[str, Any]) -> str:
        """Prints the plan, and returns it as a flagfile, with the command's other `flags`."""
        log.info("To end near --time_budget=%s:", flags["time_budget"])
        for line in budget.explained(self.choices):
            log.info("  %s", line)
        others = {name: value for name, value in flags.items() if name not in (*self.choices, "time_budget")}
        return budget.as_flagfile(self.choices, others)

    def _noted(self, choices: Mapping[str, Choice]) -> dict[str, Any]:
        self.choices |= choices
        return {name: choice.value for name, choice in choices.items()}
