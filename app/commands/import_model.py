"""Turn a Hugging Face model into a run: T5, Flan-T5, mT5, MADLAD-400, OPUS-MT, M2M-100 or NLLB-200.

The run translates from --source_lang to --target_lang, which may be lists, and two samples show
the first direction. To fine-tune, give the run as --warm_start_from, or skip this command and
give --warm_start_from=hf:ORG/NAME.
"""

import dataclasses

from app.config.general import LocationOptions
from app.config.pretrained import PrefixOptions
from app.config.settings import Settings
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option


@dataclasses.dataclass(frozen=True)
class HuggingFaceOptions(Section):
    """The model."""

    model: str | None = option(None, "A model on the Hugging Face Hub, as ORG/NAME[@REVISION], or a folder with one.")


SECTIONS = (HuggingFaceOptions, LocationOptions, PrefixOptions)
BORROWED = ("source_lang", "target_lang", "both_directions")


def run(settings: Settings) -> None:
    from app.importing.huggingface.files import ModelFiles
    from app.importing.huggingface.importing import describe, read_model
    from app.importing.huggingface.trial import tried

    target = Run(settings.section(LocationOptions).run)
    if not (model := settings.section(HuggingFaceOptions).model):
        raise UserError("--model is missing: give a name on the Hub, such as google-t5/t5-small, or a folder.")
    if not target.exists() and any(not entry.name.startswith(".") for entry in target.path.glob("*")):
        raise UserError(f"--output_dir={target.path} has other files, and is not a run. Give a new folder.")
    imported = read_model(ModelFiles(model), settings.given, settings.section(PrefixOptions), as_it_is=True)
    samples = tried(imported, model)
    imported.write_to(target)
    print(f"Run {target.store}: {describe(imported.record, imported.vocabulary)}")
    for source, translation in samples:
        print(f"  {source!r} -> {translation!r}")
