"""Starts the engine that suits a model: CTranslate2 for an export, and else TensorFlow."""

from collections.abc import Sequence

from app.cluster.group import WorkerGroup
from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions
from app.engines.engine import Engine
from app.runs.exported import Export
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError
from data_gen.base.extras import needing_the_trainer, require


def load_engine(
    trained: Sequence[TrainedModel],
    devices: DeviceOptions,
    search: SearchOptions,
    sampling: SamplingOptions | None = None,
    n_best: int = 1,
    lines_at_once: int | None = None,
) -> Engine:
    """Several models are an ensemble. A process that only translates gives `lines_at_once`, to be tuned for that."""
    if export := next((each.run for each in trained if isinstance(each.run, Export)), None):
        if len(trained) > 1:
            raise UserError(f"--ensemble: {export.path} is an export, which translates only alone. Give runs.")
        require("ctranslate2", "ctranslate2", f"the export in {export.path}")
        from app.engines.ctranslate2_engine import CTranslate2Engine

        return CTranslate2Engine(export, devices, search, sampling, n_best)
    group = WorkerGroup()
    with needing_the_trainer():
        group.start(devices, decoding_batches=lines_at_once and lines_at_once / search.decode_batch_size)
    from app.engines.tensorflow_engine import TensorFlowEngine, load_model

    models = [load_model(each.run, each.weights, group.strategy) for each in trained]
    return TensorFlowEngine(models, trained[0].run.vocabulary, group.devices, search, sampling, n_best)
