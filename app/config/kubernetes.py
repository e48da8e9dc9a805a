"""The options of a Kubernetes job. The TFJob's schema accepts almost any text, so they are checked here."""

import dataclasses
import math
import posixpath
import re
from decimal import Decimal
from pathlib import PurePosixPath

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option

_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_DOTTED = rf"{_LABEL}(\.{_LABEL})*"
# The pattern and the longest length of each name. A job's name begins those of Services, which start with a letter.
_NAMES = {
    "job_name": (rf"(?=[a-z]){_LABEL}", 63, "lower-case letters, digits and inner hyphens, starting with a letter"),
    "namespace": (_LABEL, 63, "lower-case letters, digits and inner hyphens"),
    "volume_claim": (_DOTTED, 253, "lower-case letters, digits, and inner hyphens and dots"),
    "image_pull_secret": (_DOTTED, 253, "lower-case letters, digits, and inner hyphens and dots"),
    "queue": (_DOTTED, 63, "lower-case letters, digits, and inner hyphens and dots"),
}
_OBJECT = rf"(?=[a-z0-9.-]{{1,253}}(?:/|$)){_DOTTED}"  # The name of a Secret or of a service account.
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_LABEL_VALUE = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = rf"({_OBJECT}/)?{_LABEL_VALUE}"
# The pattern of each flag's values, and how to write them.
_FORMS = {
    "env": (rf"(?P<name>{_VARIABLE})=(?P<value>[^\0\ud800-\udfff]*)", "NAME=VALUE"),
    "secret": (
        rf"(?:(?P<name>{_VARIABLE})=)?(?P<secret>{_OBJECT})(?(name)/(?P<key>(?!\.\.|\.$)[A-Za-z0-9_.-]{{1,253}}))",
        "SECRET for all of its keys, or NAME=SECRET/KEY",
    ),
    "secret_dir": (rf"(?P<folder>(/[\w.-]+)+)/?=(?P<secret>{_OBJECT})", "/FOLDER=SECRET"),
    "service_account": (_OBJECT, "a Kubernetes name, in lower case"),
    "node_selector": (rf"(?P<key>{_LABEL_KEY})=(?P<value>({_LABEL_VALUE})?)", "LABEL=VALUE"),
    "toleration": (
        rf"(?P<key>{_LABEL_KEY})(=(?P<value>({_LABEL_VALUE})?))?(:(?P<effect>NoSchedule|PreferNoSchedule|NoExecute))?",
        "KEY[=VALUE][:EFFECT], where EFFECT is NoSchedule, PreferNoSchedule or NoExecute",
    ),
}
_CREDENTIAL = re.compile(r"(\w*_)?(SECRET|PASSWORD|TOKEN|(SECRET|SECRET_ACCESS|API)_KEY)=.|.*://[^/\s]*:[^/\s]*@", re.I)
_SET_BY_THE_JOB = ("TF_CONFIG", "JOB_COMPLETION_INDEX")
_IMAGE_PART = r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"([\w.-]+(:[0-9]+)?/)?{_IMAGE_PART}(/{_IMAGE_PART})*(:\w[\w.-]{{0,127}})?(@sha(256|512):[0-9a-f]{{64,128}})?",
    re.ASCII,
)
_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{1,3})?)"
_BYTES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_LEAST_MEMORY = 256 * 2**20  # Far too little for TensorFlow: such a value is a slip in the unit.
SYSTEM_FOLDERS = ("/", "/bin", "/dev", "/etc", "/lib", "/proc", "/sys", "/usr", "/usr/local")


def pod_path(text: str) -> PurePosixPath:
    """A path in a pod, without `..` and doubled slashes. It does not look at this machine's files."""
    return PurePosixPath(posixpath.normpath(re.sub("/+", "/", text)))


@dataclasses.dataclass(frozen=True)
class JobOptions(Section):
    """The job."""

    job_name: str | None = option(None, "The name of the job. Required.")
    image: str | None = option(None, "The container image, as built from launch/Dockerfile. Required.")
    volume_claim: str | None = option(
        None, "The PersistentVolumeClaim that every pod mounts, unless all is in buckets."
    )
    mount_path: str = option("/mnt", "Where pods mount the claim. Paths in other flags must lie inside it.")
    image_dir: tuple[str, ...] = option((), "A folder of the image itself, from which inputs may also come.")
    image_pull_secret: str | None = option(None, "The Secret that gives access to a private image.")
    namespace: str | None = option(None, "By default, that of kubectl's context.")
    queue: str | None = option(None, "The Kueue queue to wait in.")
    job_command: str = option("train", "What the pods run.", choices=("train", "datagen", "backtranslate", "distill"))
    kind: str | None = option(
        None,
        "tfjob, the default for train, needs Kubeflow's training operator v1. job is a plain Indexed Job, for any "
        "other cluster, such as one with Kubeflow Trainer v2.",
        choices=("tfjob", "job"),
    )
    evaluator: bool = option(False, "Add a pod that scores checkpoints while training goes on.")
    restart_policy: str = option(
        "ExitCode",
        "ExitCode retries interruptions but not errors; OnFailure retries both.",
        choices=("ExitCode", "OnFailure", "Never"),
    )
    max_restarts: int = option(
        20, "Restarts for each pod. A TFJob under ExitCode has no limit.", minimum=0, maximum=10_000
    )

    def check(self) -> None:
        for flag, (pattern, longest, rule) in _NAMES.items():
            if (name := getattr(self, flag)) and (len(name) > longest or not re.fullmatch(pattern, name)):
                raise UserError(f"--{flag}={name} is not a Kubernetes name. Use at most {longest} {rule}.")
        if self.image and not _IMAGE.fullmatch(self.image):
            raise UserError(f"--image={self.image} is not an image. Write [REGISTRY/]NAME[:TAG], NAME in lower case.")
        for flag, folder in (("mount_path", self.mount_path), *(("image_dir", each) for each in self.image_dir)):
            if not folder.startswith("/"):
                raise UserError(f"--{flag}={folder} is not an absolute path. Start it with a slash.")
        if str(self.mount) in SYSTEM_FOLDERS or not self.mount_path.isprintable() or ":" in self.mount_path:
            raise UserError(f"--mount_path={self.mount_path} cannot hold a volume. Give a folder such as /mnt.")
        if self.job_command != "train" and (self.evaluator or self.kind == "tfjob"):
            flag = "--evaluator" if self.evaluator else "--kind=tfjob"
            raise UserError(f"{flag} is for training, not for --job_command={self.job_command}. Remove it.")

    @property
    def mount(self) -> PurePosixPath:
        return pod_path(self.mount_path)

    @property
    def is_tfjob(self) -> bool:
        return self.job_command == "train" and self.kind != "job"


@dataclasses.dataclass(frozen=True)
class PodOptions(Section):
    """Each pod."""

    gpus: int = option(0, "NVIDIA GPUs for each worker.", minimum=0, maximum=256)
    evaluator_gpus: int | None = option(
        None, "GPUs for the evaluator. By default one, if the workers have any.", minimum=0, maximum=256
    )
    cpu: str = option("4", "Cores to reserve, such as 8 or 500m.")
    memory: str = option("8Gi", "Memory to reserve, which is also the limit, such as 16Gi.")
    grace_period: int = option(
        120, "Seconds from SIGTERM to SIGKILL: enough for a step and a save.", minimum=1, maximum=86_400
    )
    run_as_user: int = option(1000, "The number of the user and of the group. Not root.", minimum=1, maximum=2**31 - 1)

    def check(self) -> None:
        if self.cores < Decimal("0.001"):
            raise UserError(f"--cpu={self.cpu} is not allowed: give cores such as 8 or 0.5, or thousandths as 500m.")
        size = re.fullmatch(rf"{_NUMBER}([A-Za-z]*)", self.memory)
        if not size or Decimal(size[1]) * _BYTES.get(size[2], 0) < _LEAST_MEMORY:
            raise UserError(
                f"--memory={self.memory} is not allowed: give at least 256Mi, in Mi, Gi, M or G, as in 16Gi."
            )

    @property
    def cores(self) -> Decimal:
        amount = re.fullmatch(rf"{_NUMBER}(m?)", self.cpu)
        return Decimal(amount[1]) / (1000 if amount[2] else 1) if amount else Decimal(0)

    @property
    def threads(self) -> int:
        return math.ceil(self.cores)


@dataclasses.dataclass(frozen=True)
class SiteOptions(Section):
    """What the cluster asks of each pod."""

    env: tuple[str, ...] = option((), "An environment variable, as NAME=VALUE. Not for credentials.")
    secret: tuple[str, ...] = option((), "A Secret whose keys all become variables, or one key as NAME=SECRET/KEY.")
    secret_dir: tuple[str, ...] = option((), "A Secret whose keys become files, as /FOLDER=SECRET.")
    service_account: str | None = option(None, "The pods' service account, as for access to a bucket.")
    node_selector: tuple[str, ...] = option((), "A label that the nodes must have, as LABEL=VALUE.")
    toleration: tuple[str, ...] = option((), "A taint that the nodes may have, as KEY[=VALUE][:EFFECT].")

    def check(self) -> None:
        if credential := next(filter(_CREDENTIAL.match, self.env), None):
            name = credential.partition("=")[0] if re.match(f"{_VARIABLE}=", credential) else "NAME"
            raise UserError(
                f"--env would put a credential in the manifest. Keep it in a Secret, with --secret={name}=SECRET/KEY."
            )
        parts = {flag: self.parts(flag) for flag in _FORMS}
        names = [each["name"] for each in parts["env"] + parts["secret"] if "name" in each]
        if taken := next((name for name in names if name in _SET_BY_THE_JOB), None):
            raise UserError(f"the job sets {taken} itself. Remove it from --env or --secret.")
        labels = [each["key"] for each in parts["node_selector"]]
        for flags, keys in (("--env or --secret", names), ("--node_selector", labels)):
            if twice := next((key for key in keys if keys.count(key) > 1), None):
                raise UserError(f"{flags} gives {twice} twice. Keep one.")

    def parts(self, flag: str) -> list[dict[str, str]]:
        """For each value of a flag, the parts that it has, by their names in the flag's pattern."""
        (pattern, form), given, found = _FORMS[flag], getattr(self, flag), []
        for number, text in enumerate([given] if isinstance(given, str) else given or (), start=1):
            if not (match := re.fullmatch(pattern, text)):
                # Somebody may have typed a credential here.
                shown = f"value {number} of --{flag}" if flag in ("env", "secret") else f"--{flag}={text}"
                raise UserError(f"{shown} is not allowed: write {form}.")
            found.append({name: part for name, part in match.groupdict().items() if part is not None})
        return found
