"""Applies --time_budget to a new run, in three stages: before the dataset, after it, and after the trial step."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from app.config.memory import MatchOptions
from app.config.model import ModelOptions, RegularizationOptions
from app.config.run_options import RunOptions
from app.config.settings import Layer, Settings, names_of
from app.config.stop_metric import PARENT_PREFIX
from app.config.training import AugmentationOptions, BatchOptions
from app.inputs.augmentation import can_augment
from app.inputs.matches import Matcher
from app.inputs.rows import NARROWEST, quickest_row_length, source_tokens
from app.inputs.shares import effective_tokens
from app.model.shapes import parameter_count
from app.planning import budget, recipe
from app.planning.budget import Choice
from app.planning.machine import Machine
from app.runs.history import first_of_each
from app.runs.record import Record
from data_gen.base.machine import available_cores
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
_MOST_BUILT_PER_SECOND, _LEAST_COMPILING_SECONDS = 2e6, 10  # Bytes of text, on each core.


@dataclasses.dataclass
class Planner:
    """Each stage returns the settings with its choices in the layer of the plan."""

    flags: Settings  # The command's, which plan.flags repeats.
    seconds: float
    machine: Machine
    load: float = 1.0  # How many times slower than a quiet one the machine was at the start.
    choices: dict[str, Choice] = dataclasses.field(default_factory=dict)
    clock: budget.Clock | None = None  # Once the plan is complete.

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
        if not given.get("train_steps"):
            parameters = 0 if learns_vocabulary else parameter_count(settings.section(ModelOptions), 0)
            work = text.size / (_MOST_BUILT_PER_SECOND * available_cores())
            work += 0 if given.get("xla") is False else _LEAST_COMPILING_SECONDS
            steps = budget.least_operations(parameters) / self.machine.flops  # That was measured under the load.
            budget.refuse_hopeless(self.seconds, work + steps / self.load, self.load)
        choices = recipe.for_text(text, self.machine, self.seconds, given)
        if not learns_vocabulary or vocabulary_stage.stored_alone(store.path):
            choices.pop("vocab_size", None)
        return self._planned(settings, choices)

    def plan_training(
        self, settings: Settings, dataset: Dataset, dev: Sequence[EvalSet], parent: Record | None
    ) -> Settings:
        if not parent and "with_matches" not in settings.values:
            settings = self._planned(settings, self._matches(dataset))
        complete = names_of(MatchOptions, AugmentationOptions)  # The model's options may not yet fit each other.
        matcher = Matcher.of(dataset, RunOptions.of({n: v for n, v in settings.values.items() if n in complete}))
        corpus = recipe.Corpus(
            sum(len(each.target.ids) for each in dataset.corpora),
            source_tokens(dataset.corpora, matcher),
            max(each.target.longest for each in dataset.corpora),
            dataset.vocabulary.size,
            can_augment(dataset.vocabulary, filter(None, map(dataset.directions.source_tag, dataset.tasks))),
            effective_tokens(dataset, settings.section(BatchOptions)) if len(dataset.directions) > 1 else None,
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
        settings = self._planned(
            settings, recipe.for_any_model(model, corpus, self.machine, bool(dev), values, pretrained)
        )
        if not dev or settings.layer_of("dev_sentences") is Layer.GIVEN:
            return settings
        drawn = settings.section(RegularizationOptions).sampled_softmax
        trained = recipe.trained_tokens(model, corpus, self.machine, self.seconds, drawn)
        sizes = [len(each.sources) for each in dev]
        return self._planned(settings, budget.dev_sample(trained, _tokens(dataset, dev), sizes))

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
        options, given = RunOptions.of(settings.values), dict(settings.given)
        if settings.layer_of("tune_search") is not Layer.DEFAULT or options.search.beam_size == 1:
            given["tune_search"] = options.selection.tune_search

        def sizes(sets: Sequence[EvalSet]) -> list[budget.SetSize]:
            return [budget.SetSize(len(each.sources), _tokens(dataset, [each])) for each in sets]

        scored, pairs = sizes(dev), sum(map(len, dataset.corpora))
        own = [each for each in dev if not each.name.startswith(PARENT_PREFIX)] or dev
        main = [scored[dev.index(each)] for each in first_of_each(own)]
        sets, pace = (scored, main, sizes(test)), (speed[0], 1 / speed[1])
        self.clock = budget.Clock(self.seconds, spent, options, given, *sets, pairs, *pace, fine_tuning, self.load)
        return self._planned(settings, self.clock.first_plan())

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


def _tokens(dataset: Dataset, sets: Sequence[EvalSet]) -> int:
    return sum(len(ids) + 1 for each in sets for ids in dataset.vocabulary.encode(each.references[0]))


def _as_built(dataset: Dataset, given: Mapping[str, Any], learns_vocabulary: bool) -> dict[str, Choice]:
    """What plan.flags needs to build the same dataset in another folder."""
    if "data_dir" in given or not dataset.provenance:
        return {}
    names = ["strip_accelerators"]
    names += ["vocab_size"] if learns_vocabulary and not given.get("vocab_file") else []
    names += [] if given.get("dev") else ["hold_out"]
    values = {name: getattr(dataset.provenance.options, name) for name in names if name not in given}
    return {name: Choice(value, "as the dataset was built") for name, value in values.items() if value}
