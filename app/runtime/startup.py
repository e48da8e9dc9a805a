"""Starts TensorFlow. Its environment must be set before it is imported, and its devices before its first operation."""

import ctypes
import gc
import os
import sys
from pathlib import Path

from app.config.cluster import DeviceOptions
from app.runtime import process
from data_gen.base.errors import UserError
from data_gen.base.machine import available_cores

TENSORFLOW = "2.22"  # Its private API is used, so no other version will do.
_CPU_INFO = Path("/proc/cpuinfo")
_MOST_CPU_BATCHES = 8  # Decoded at once. Each needs memory of its own.
_GC_THRESHOLD = 100_000  # Importing and tracing make many objects that stay, so a search among them is in vain.
# Keras loads these where it finds them, for audio and for plots. That would take a third of the import.
_UNWANTED = ("scipy.signal", "matplotlib", "IPython")
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4


def start_tensorflow(
    devices: DeviceOptions,
    *,
    decoding_batches: float | None = None,
    sharing_cores: int = 1,
    gpu_share: tuple[int, int] = (0, 1),
) -> list[str]:
    """Imports TensorFlow, configures the devices and returns their names. A second call is harmless.

    A process that only decodes gives `decoding_batches`, the number of batches at hand. `sharing_cores` counts
    the workers on this machine, and `gpu_share` is (this process, processes) where they divide its GPUs.
    """
    load_tensorflow(decoding_batches)
    from app.runtime.devices import configure_devices

    return configure_devices(devices, sharing_cores, gpu_share)


def load_tensorflow(decoding_batches: float | None = None) -> None:
    """The import alone, for code that reads TensorFlow's files and must leave the choice of devices open."""
    if "tensorflow" not in sys.modules:
        _import_tensorflow(decoding_batches)
    import tensorflow as tf

    if not (found := tf.__version__).startswith(f"{TENSORFLOW}."):
        raise UserError(
            f"Lockstep needs TensorFlow {TENSORFLOW}, and this Python has loaded {found}. Install Lockstep again, "
            "with its requirements. In a notebook, such as Colab, restart the session after that."
        )


def _import_tensorflow(decoding_batches: float | None) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if process.is_owned:
        _tune_environment(decoding_batches)
        _keep_freed_memory()
        gc.set_threshold(_GC_THRESHOLD)
    saved, hidden = os.dup(2), [name for name in _UNWANTED if process.is_owned and name not in sys.modules]
    try:
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
        if process.is_owned and os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":  # The banner ignores the log level.
            process.discard_output(2)
        import tensorflow  # noqa: F401
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        for name in hidden:
            del sys.modules[name]
    if process.is_owned:
        gc.freeze()


def _tune_environment(decoding_batches: float | None) -> None:
    # oneDNN speeds up training, on AMD too, where it is off by default. It keeps a kernel for every shape,
    # and a search meets new shapes all the time.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1" if decoding_batches is None else "0")
    if available_cores() <= min(decoding_batches or 0, _MOST_CPU_BATCHES):
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # Each core decodes a batch of its own.
    os.environ["XLA_FLAGS"] = xla_flags()


def cpu_batches() -> int:
    """How many batches to decode at once. A search is a chain of small operations, which leaves cores idle."""
    return min(available_cores(), _MOST_CPU_BATCHES if os.environ.get("TF_NUM_INTRAOP_THREADS") == "1" else 2)


def xla_flags() -> str:
    """The value of XLA_FLAGS that is quickest on this CPU. The user's own flags come last, and win."""
    flags = ["--xla_cpu_prefer_vector_width=512"]  # XLA leaves AVX-512 unused unless it is asked.
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and has_avx512_bf16():
        # Here oneDNN's matrix products beat XLA's own, in float32 too. With AVX2 they do not.
        flags.append("--xla_cpu_experimental_onednn_custom_call=true")
    return " ".join([*flags, os.environ.get("XLA_FLAGS", "")])


def has_avx512_bf16() -> bool:
    return _CPU_INFO.exists() and b"avx512_bf16" in _CPU_INFO.read_bytes().split()  # Only Linux has the file.


def _keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor to the kernel, only to fault it in again next step."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        mallopt(_M_MMAP_MAX, 0)  # A threshold is not enough: what outgrows a thread's heap would still be mapped.
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
        mallopt(_M_TOP_PAD, 1 << 26)  # A whole heap of a thread. With less, an empty one is unmapped.
