"""Score a file of translations against references with sacreBLEU, and print one JSON line."""

import json

from app.config.scoring import ScoringOptions, TextFileOptions
from app.config.settings import Settings
from data_gen.base.errors import UserError
from data_gen.options import DataOptions

SECTIONS = (TextFileOptions, ScoringOptions)
BORROWED = ("target_lang", "encoding", "columns")


def run(settings: Settings) -> None:
    from app.evaluation.text_scores import TextScorer, read_aligned

    files, data = settings.section(TextFileOptions), settings.section(DataOptions)
    if not files.hypotheses:
        raise UserError("--hypotheses is missing: give the file of translations.")
    scorer = TextScorer(settings.section(ScoringOptions), data.target_lang)
    systems, references = read_aligned(files, data)
    scorer.check_references(files.references[0], references)
    for name, lines in zip(files.hypotheses, systems, strict=True):
        print(json.dumps({"hypotheses": name, "sentences": len(lines), **scorer.score(lines, references)}))
