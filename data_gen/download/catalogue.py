"""The names that `--download` takes, and where each corpus comes from."""

import dataclasses
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from sacrebleu import DATASETS

from data_gen.base.errors import UserError
from data_gen.base.paths import cache_folder, expand_home, refuse_url
from data_gen.download import demo
from data_gen.download.archives import fetch_pairs
from data_gen.download.standard_sets import fetch_test_set
from data_gen.download.transfer import Remote, download, set_aside
from data_gen.storage import atomic, mounts
from data_gen.text.languages import Direction

NAMES = "demo, multi30k, wmt14, opus:CORPUS/VERSION (opus:Europarl/v8) or sacrebleu:SET (sacrebleu:wmt14/full)"

_DEMO_SIZES = {"dev": 200, "test": 200, "train": 20_000}

_MULTI30K_URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
_MULTI30K_SHA256 = {
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.fr.gz": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
}

# By the prefix of the two files in each archive. The checksums are those that TensorFlow Datasets records.
_WMT14 = {
    "training/europarl-v7.de-en": Remote(
        "https://www.statmt.org/wmt13/training-parallel-europarl-v7.tgz",
        "0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7",
    ),
    "commoncrawl.de-en": Remote(
        "https://www.statmt.org/wmt13/training-parallel-commoncrawl.tgz",
        "c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5",
    ),
    "training/news-commentary-v9.de-en": Remote(
        "https://www.statmt.org/wmt14/training-parallel-nc-v9.tgz",
        "cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485",
    ),
}

_OPUS_URL = "https://object.pouta.csc.fi/OPUS-{release}/moses/{pair}.txt.zip"
_OPUS_NAME = re.compile(r"opus:\w[\w.+-]*/\w[\w.+-]*", re.ASCII)
_LANGUAGE = re.compile(r"\w[\w-]*", re.ASCII)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Fetched:
    """Corpora on disk, as `--train`, `--dev` and `--test` take them."""

    train: tuple[str, ...] = ()
    dev: tuple[str, ...] = ()
    test: tuple[str, ...] = ()

    @classmethod
    def of(cls, train: Path | None = None, dev: Path | str | None = None, test: Path | str | None = None) -> "Fetched":
        return cls(*((str(prefix),) if prefix else () for prefix in (train, dev, test)))


def knows(name: str) -> bool:
    """Whether `--download` takes this name. Only OPUS itself can say whether it has a release."""
    return _fetcher(name) is not None


def fetch_corpus(name: str, source_lang: str, target_lang: str, download_dir: str | None) -> Fetched:
    """Downloads what is missing of a corpus. `download_dir` None means the user's cache folder."""
    fetcher = _fetcher(name)
    if fetcher is None:
        raise UserError(f"--download={name} is not known. Use {NAMES}; `sacrebleu --list` shows sacreBLEU's sets.")
    if source_lang == target_lang or not all(map(_LANGUAGE.fullmatch, (source_lang, target_lang))):
        raise UserError(f"--download={name} needs two different codes as --source_lang and --target_lang.")
    refuse_url("download_dir", download_dir or "")
    root = expand_home(download_dir or cache_folder()).absolute()
    with mounts.writing_to("download_dir"):
        return fetcher(name, source_lang, target_lang, root)


def fetch_each(name: str, pairs: Sequence[Direction], download_dir: str | None) -> Fetched:
    """A corpus in several pairs of languages. Those that lie in different places share the name of their flag."""
    found = list(dict.fromkeys(fetch_corpus(name, *pair, download_dir) for pair in pairs))
    if len(found) == 1:
        return found[0]
    roles = vars(found[0])
    return Fetched(*(tuple(f"{role}={spec}" for each in found for spec in getattr(each, role)) for role in roles))


def _fetcher(name: str) -> Callable[[str, str, str, Path], Fetched] | None:
    if _OPUS_NAME.fullmatch(name):
        return _opus
    if name.startswith("sacrebleu:") and name.removeprefix("sacrebleu:") in DATASETS:
        return _sacrebleu
    return {"demo": _demo, "multi30k": _multi30k, "wmt14": _wmt14}.get(name)


def _require_languages(name: str, source_lang: str, target_lang: str, available: Sequence[str]) -> None:
    if source_lang not in available or target_lang not in available:
        raise UserError(
            f"--download={name} has no {source_lang}-{target_lang}. "
            f"Choose --source_lang and --target_lang among {', '.join(available)}."
        )


def _demo(name: str, source_lang: str, target_lang: str, root: Path) -> Fetched:
    _require_languages(name, source_lang, target_lang, ("en", "de"))
    _log.info("The demo corpus is synthetic: a small grammar wrote it, so its scores say nothing of real text.")
    folder = root / name
    pairs = demo.generate(sum(_DEMO_SIZES.values()), seed=0)
    for split, size in _DEMO_SIZES.items():
        for side, language in enumerate(("en", "de")):
            text = "".join(f"{pair[side]}\n" for pair in pairs[:size]).encode()
            path = folder / f"{split}.{language}"
            if path.is_file() and path.read_bytes() != text:
                set_aside(path)
            if not path.is_file():
                atomic.write_bytes(path, text)
        del pairs[:size]
    return Fetched.of(folder / "train", folder / "dev", folder / "test")


def _multi30k(name: str, source_lang: str, target_lang: str, root: Path) -> Fetched:
    _require_languages(name, source_lang, target_lang, ("en", "de", "fr"))
    prefixes = [root / name / split for split in ("train", "val", "test_2016_flickr")]
    for prefix in prefixes:
        for language in (source_lang, target_lang):
            path = prefix.with_suffix(f".{language}.gz")
            download(Remote(f"{_MULTI30K_URL}/{path.name}", _MULTI30K_SHA256[path.name]), path)
    return Fetched.of(*prefixes)


def _wmt14(name: str, source_lang: str, target_lang: str, root: Path) -> Fetched:
    _require_languages(name, source_lang, target_lang, ("en", "de"))
    dev = fetch_test_set("wmt13", source_lang, target_lang, root)
    test = fetch_test_set("wmt14/full", source_lang, target_lang, root)
    return Fetched.of(fetch_pairs(_WMT14, ("de", "en"), root / name / "de-en", root), dev, test)


def _opus(name: str, source_lang: str, target_lang: str, root: Path) -> Fetched:
    release, languages = name.removeprefix("opus:"), sorted((source_lang, target_lang))
    pair = "-".join(languages)
    archives = {f".{pair}": Remote(_OPUS_URL.format(release=release, pair=pair))}
    return Fetched.of(train=fetch_pairs(archives, languages, root / "opus" / release / pair, root))


def _sacrebleu(name: str, source_lang: str, target_lang: str, root: Path) -> Fetched:
    return Fetched.of(test=fetch_test_set(name.removeprefix("sacrebleu:"), source_lang, target_lang, root))
