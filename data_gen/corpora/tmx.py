"""TMX translation memories: a unit has a segment for each of its languages."""

from collections.abc import Iterator

from data_gen.base.errors import UserError
from data_gen.corpora import records, xml_units
from data_gen.corpora.batch import MISSING_SIDE, Fault, Reading
from data_gen.corpora.columns import Selection
from data_gen.corpora.files import InputFile


def read(file: InputFile, wanted: Selection) -> Reading:
    return records.read(_records(file), file.name, wanted, "TMX unit")


def _records(file: InputFile) -> Iterator[records.Record]:
    has_text, first = False, 0
    for line, unit, _ in xml_units.units(file.texts(), file.name, {"tu"}):
        segments: dict[str, str] = {}
        for variant in unit.iter("tuv"):
            if (segment := variant.find("seg")) is not None:
                segments.setdefault(variant.get("lang", ""), xml_units.text_of(segment))
        has_text, first = has_text or bool(segments), first or line
        yield line, tuple(segments), list(segments.values()) or Fault(MISSING_SIDE, "".join(unit.itertext()))
    if not first:
        raise UserError(f"{file.name} has no TMX unit (<tu>). Export the memory again.")
    if not has_text:
        raise UserError(
            f"{file.name}, line {first}: no unit has a <seg> element, which is where TMX keeps its text. "
            "Export the memory again, or put <seg>...</seg> around the text of each <tuv>."
        )
