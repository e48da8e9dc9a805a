"""Whether what a data folder holds can serve a request."""

import logging
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.build.request import Previous, Request, file_digests
from data_gen.build.workers import scan

_log = logging.getLogger(__name__)


def serves(previous: Previous, request: Request, data_dir: Path) -> bool:
    """False for a vocabulary alone whose text was cleaned otherwise. Any other difference is an error."""
    if changes := _changes(previous, request):
        kind, remedy = "dataset", "Pass another --data_dir, or replace it with `datagen --rebuild`."
        if not previous.dataset:
            kind = "vocabulary"
            remedy += f" To keep it all the same, pass --vocab_file={data_dir / previous.vocabulary.filename}."
        raise UserError(f"The {kind} in {data_dir} was made from other input: {'; '.join(changes)}. {remedy}")
    can_learn = request.corpora and not (previous.dataset or request.own_vocabulary)
    if can_learn and previous.cleaning != request.cleaner.digest():
        _log.warning("The stored vocabulary is learnt again, because the cleaning flags or the sets have changed.")
        return False
    return True


def _changes(previous: Previous, request: Request) -> list[str]:
    """How the request differs, in ways that would give other bytes."""
    earlier, own, options, corpora = previous.provenance, request.own_vocabulary, request.options, request.corpora
    if own and own.sha256 != previous.vocabulary.sha256:
        return ["--vocab_file is another vocabulary"]
    if own and not previous.dataset:
        return []
    if not earlier:
        needs_text = corpora or options.hold_out or options.both_directions
        return ["it was imported, not built from text"] if needs_text else []
    if earlier.own_vocabulary and not own:
        return ["its vocabulary came from --vocab_file"]
    changes = earlier.changed_options(options, bool(corpora), cleaning=bool(previous.dataset) or not corpora)
    if changes or not corpora:
        return changes

    old, new = [corpus.name for corpus in earlier.corpora], [files.name for files in corpora]
    if old != new:
        return [f"the training corpora were {', '.join(old)} and are now {', '.join(new)}"]
    for corpus, files in zip(earlier.corpora, corpora, strict=True):
        if earlier.reads_alike(options) and corpus.files == file_digests(files):
            continue
        _log.info("The files of corpus %s differ, so their text is compared.", files.name)
        if corpus.text != scan("Comparing", [files], options)[files.name].text_digest:
            changes.append(f"the text of corpus {files.name} ({files.paths[0]}) has changed")
    return changes
