"""Has an imported model translate a little, since weights that are wrong can still have the right names and shapes."""

import datetime

import babel
import babel.dates

from app.config.cluster import DeviceOptions
from app.config.decoding import SearchOptions
from app.importing.huggingface.importing import Imported
from app.runtime.startup import start_tensorflow
from data_gen.base.errors import UserError
from data_gen.text.languages import Language

# Of parameters. Smaller models are published for testing programs, and have random weights.
_SMALLEST_TRAINED = 10**7


def tried(imported: Imported, model: str) -> list[tuple[str, str]]:
    """Each sample with its translation. A model that finishes none of them is refused."""
    start_tensorflow(DeviceOptions(device="cpu"), decoding_batches=1)
    from app.engines.tensorflow_engine import TensorFlowEngine
    from app.model.transformer import Transformer
    from app.translation.translator import Translator

    record, vocabulary = imported.record, imported.vocabulary
    transformer = Transformer.of(record.options.model, vocabulary)
    transformer.assign(imported.weights)
    engine = TensorFlowEngine([transformer], vocabulary, ["CPU:0"], SearchOptions(beam_size=1, min_length=0))
    samples = _samples(record.directions[0].source)
    found = [best for best, *_ in Translator(engine, vocabulary, record.longest_source).translate(samples)]
    is_trained = sum(array.size for array in imported.weights.values()) >= _SMALLEST_TRAINED
    if is_trained and all(each.cut_off or not each.text for each in found):
        raise UserError(
            f"{model} does not translate: it turns {samples[0]!r} into {found[0].text[:60]!r}. Check its languages, "
            "its prefixes and its config.json, or try another revision. If it has yet to learn to translate, give it "
            "as --warm_start_from with a corpus."
        )
    return [(sample, each.text) for sample, each in zip(samples, found, strict=True)]


def _samples(language: Language) -> list[str]:
    """CLDR has a date and the names of countries in most languages. For the others, English must do."""
    try:
        locale = babel.Locale.parse(language.tag, sep="-")
    except (ValueError, babel.UnknownLocaleError):
        locale = babel.Locale("en")
    countries = ", ".join(locale.territories.get(code, code) for code in ("FR", "EG", "BR"))
    sentence = ["The children are playing in the garden."] if locale.language == "en" else []
    return [*sentence, babel.dates.format_date(datetime.date(2020, 3, 14), "full", locale), f"{countries}."][:2]
