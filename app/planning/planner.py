"""Applies --time_budget to a new run, in three stages: before the dataset, after it, and after the trial steps."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from app.config.memory import FEWEST_FITTED, MOST_REMEMBERED, ConfidenceOptions, MatchOptions
from app.config.model import ModelOptions
from app.config.run_options import RunOptions
from app.config.settings import Layer, Settings, names_of
from app.config.training import AugmentationOptions, BatchOptions
from app.inputs.augmentation import can_augment
from app.inputs.matches import Matcher
from app.inputs.rows import NARROWEST, quickest_row_length, source_tokens
from app.planning import budget, recipe
from app.planning.budget import Choice
from app.planning.machine import Machine
from app.runs.record import Record
from data_gen.build import vocabulary_stage
from data_gen.build.stages import survey_text
from data_gen.dataset import Dataset, EvalSet
from data_gen.matching.pairs import repetition
from data_gen.options import DataOptions
from data_gen.storage.store import Store

log = logging.getLogger(__name__)

_SAMPLED_PAIRS = 500_000  # Of each corpus. More text hardly changes the vocabulary's size.
_LEAST_REPEATED, _WITH_MATCHES = 0.12, 0.5
_MATCHED_PER_SECOND, _MATCHING_SHARE = 7000, 0.1  # Finding the matches may take this share of the budget.
_FITTING_SHARE, _INDEXED_PER_SECOND, _TRACING_SECONDS = 0.015, 20_000, 2


@dataclasses.dataclass
class Planner:
    """Each stage returns the settings with its choices in the layer of the plan."""

    flags: Settings  # The command's, which plan.flags repeats.
    seconds: float
    machine: Machine
    choices: dict[str, Choice] = dataclasses.field(default_factory=dict)

    @property
    def trial_seconds(self) -> float:
        """How long to time the step for. A run whose length is given needs no measure of it."""
        return 0 if self.flags.given.get("train_steps") else min(self.seconds / 50, 30)

    @property
    def data_flags(self) -> dict[str, Any]:
        return {name: choice.value for name, choice in self.choices.items() if name in names_of(DataOptions)}

    def plan_data(self, settings: Settings, store: Store, learns_vocabulary: bool) -> Settings:
        """A dataset or a vocabulary that is already built stays as it is."""
        options, given = settings.section(DataOptions), settings.given
        if Dataset.exists(store):
            return self._planned(settings, _as_built(Dataset.open(store), given, learns_vocabulary))
        if not (options.train or options.download):
            return settings
        sampled = dataclasses.replace(options, limit=min(options.limit or _SAMPLED_PAIRS, _SAMPLED_PAIRS))
        text = recipe.Text.of(*survey_text(sampled, {*given, "limit"}))
        choices = recipe.for_text(text, self.machine, self.seconds, given)
        if not learns_vocabulary or vocabulary_stage.stored_alone(store.path):
            choices.pop("vocab_size", None)
        return self._planned(settings, choices)

    def plan_training(self, settings: Settings, dataset: Dataset, has_dev: bool, parent: Record | None) -> Settings:
        if not parent and "with_matches" not in settings.values:
            settings = self._planned(settings, self._matches(dataset))
        share = settings.section(MatchOptions).with_matches  # The other options are not complete yet.
        matcher = Matcher(dataset, share, settings.section(AugmentationOptions)) if share else None
        corpus = recipe.Corpus(
            sum(len(each.target.ids) for each in dataset.corpora),
            source_tokens(dataset.corpora, matcher),
            max(each.target.longest for each in dataset.corpora),
            dataset.vocabulary.size,
            can_augment(dataset.vocabulary, filter(None, map(dataset.directions.source_tag, dataset.tasks))),
        )
        for name, value in settings.beneath.get(Layer.PLAN, {}).items():
            self.choices.setdefault(name, Choice(value, "for fine-tuning"))
        if not parent:
            settings = self._planned(
                settings, recipe.for_new_model(corpus, self.machine, self.seconds, settings.values)
            )
        model, batch = settings.section(ModelOptions), settings.section(BatchOptions)
        if batch.row_length is None:
            length = quickest_row_length(dataset.corpora, batch.batch_tokens, model.hidden_size, self.seconds, matcher)
            length = length or (NARROWEST if corpus.longest < NARROWEST else 0)  # Joined sentences need room.
            settings = self._planned(
                settings, {"row_length": Choice(length, "the quickest for these sentence lengths")}
            )
        values = settings.values | {"batch_tokens": batch.batch_tokens}
        pretrained = bool(parent and parent.base_model)
        return self._planned(settings, recipe.for_any_model(model, corpus, self.machine, has_dev, values, pretrained))

    def _matches(self, dataset: Dataset) -> dict[str, Choice]:
        """Matches make each step slower, which pays only where the corpus repeats itself."""
        searching = sum(map(len, dataset.corpora)) / _MATCHED_PER_SECOND
        if dataset.vocabulary.kind != "sentencepiece" or searching > _MATCHING_SHARE * self.seconds:
            return {}
        repeated = repetition(dataset)
        share = _WITH_MATCHES if repeated >= _LEAST_REPEATED else 0.0
        return {"with_matches": Choice(share, f"{repeated:.0%} of the text has a close match in the corpus")}

    def plan_schedule(
        self,
        settings: Settings,
        dataset: Dataset,
        dev: Sequence[EvalSet],
        test: Sequence[EvalSet],
        spent: float,
        speed: tuple[float, float],
        fine_tuning: bool,
    ) -> Settings:
        """`speed` has the seconds and the epochs of a step."""

        def tokens(sets: Sequence[EvalSet]) -> int:
            return sum(len(ids) + 1 for each in sets for ids in dataset.vocabulary.encode(each.references[0]))

        options, sentences = RunOptions.of(settings.values), len(dev[0].sources) if dev else 0
        sentence = tokens(dev[:1]) / sentences if dev else 0
        costs = budget.Costs.estimate(spent, speed[0], options, tokens(dev), tokens(test), sentence)
        if dev and settings.layer_of("tune_search") is Layer.DEFAULT and options.search.beam_size > 1:
            settings = self._planned(settings, budget.tuning(self.seconds, costs, sentences))
        costs = costs.with_tuning(min(settings.values.get("tune_search", 0), sentences))
        if dev:
            settings, seconds = self._with_confidence(settings, dataset, dev, costs.dev)
            costs = dataclasses.replace(costs, test=costs.test + seconds)
        return self._planned(settings, budget.choose(self.seconds, costs, settings.given, 1 / speed[1], fine_tuning))

    def _with_confidence(
        self, settings: Settings, dataset: Dataset, dev: Sequence[EvalSet], dev_seconds: float
    ) -> tuple[Settings, float]:
        """Also returns the seconds that the fit will take."""
        sentences = sum(len(each.sources) for each in dev)
        if settings.layer_of("fit_confidence") is not Layer.GIVEN:
            affordable = round(_FITTING_SHARE * self.seconds / dev_seconds * sentences)
            count = max(min(affordable, ConfidenceOptions.fit_confidence), 2 * FEWEST_FITTED * len(dataset.directions))
            reason = "so many dev sentences show what chrF to expect of a translation"
            settings = self._planned(settings, {"fit_confidence": Choice(count, reason)})
        count = min(settings.values["fit_confidence"], sentences)
        indexed = sum(map(len, dataset.corpora)) if settings.values.get("with_matches") else 0
        seconds = (
            dev_seconds * count / sentences + min(indexed, MOST_REMEMBERED) / _INDEXED_PER_SECOND + _TRACING_SECONDS
        )
        return settings, seconds if count >= FEWEST_FITTED else 0

    def announce(self) -> str:
        """Prints the plan, and returns it as a flagfile, with the command's other flags."""
        log.info("To end near --time_budget=%s:", self.flags.given["time_budget"])
        for line in budget.explained(self.choices):
            log.info("  %s", line)
        return budget.as_flagfile(self.choices, self.flags.without(*self.choices, "time_budget").given)

    def _planned(self, settings: Settings, choices: Mapping[str, Choice]) -> Settings:
        """An option that is chosen although it is given was given as unset, as in `--row_length=`."""
        self.choices |= choices
        values = {name: choice.value for name, choice in choices.items()}
        return settings.without(*choices).with_layer(Layer.PLAN, values)


def _as_built(dataset: Dataset, given: Mapping[str, Any], learns_vocabulary: bool) -> dict[str, Choice]:
    """What plan.flags needs to build the same dataset in another folder."""
    if "data_dir" in given or not dataset.provenance:
        return {}
    names = ["strip_accelerators"]
    names += ["vocab_size"] if learns_vocabulary and not given.get("vocab_file") else []
    names += [] if given.get("dev") else ["hold_out"]
    values = {name: getattr(dataset.provenance.options, name) for name in names if name not in given}
    return {name: Choice(value, "as the dataset was built") for name, value in values.items() if value}
