"""The options of an import."""

import dataclasses

from data_gen.base.schema import Section, option


@dataclasses.dataclass(frozen=True)
class ImportOptions(Section):
    """What tensor2tensor left."""

    t2t_data_dir: str | None = option(None, "Its --data_dir: the shards and the vocabulary.")
    t2t_train_dir: str | None = option(None, "Its --output_dir, or one checkpoint there, such as DIR/model.ckpt-1000.")
    t2t_problem: str | None = option(
        None, "Its --problem; _rev swaps the direction. By default the model's, or the only one with shards."
    )
    t2t_checkpoints: int | None = option(None, "Import only this many of the latest checkpoints.", minimum=1)
    t2t_hparams_set: str | None = option(None, "Its --hparams_set, where the model has no hparams.json.")
    t2t_hparams: str | None = option(None, "NAME=VALUE,... in place of the model's stored hparams.")
    t2t_unused_hparams: str | None = option(None, "NAME,... of your own hparams that the Transformer never read.")
    t2t_target_space: int | None = option(
        None, "The problem's target_space_id. By default the one that Adam's state shows, or 0.", minimum=0, maximum=31
    )


# The data options that an import reads.
DATA_FLAGS = ("source_lang", "target_lang", "vocab_file", "max_length")
