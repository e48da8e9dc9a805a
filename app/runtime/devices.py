"""Chooses this process's devices."""

import contextlib
import ctypes
import importlib.metadata
import importlib.util
import logging
import os
from pathlib import Path

import tensorflow as tf

from app.config.cluster import GPUS_VARIABLE, DeviceOptions
from data_gen.base.errors import UserError
from data_gen.base.extras import how_to_install
from data_gen.base.machine import available_cores

log = logging.getLogger(__name__)

_DEVICE_FILES = Path("/dev")


def configure_devices(options: DeviceOptions, sharing_cores: int = 1, gpu_share: tuple[int, int] = (0, 1)) -> list[str]:
    """Sets up the devices, which TensorFlow allows only before its first operation, and returns their names.

    `gpu_share` is (this process, processes) where the machine's GPUs are to be divided.
    """
    gpus = _choose_gpus(options, *gpu_share)
    names = [f"GPU:{n}" for n in range(len(gpus))] or [f"CPU:{n}" for n in range(options.num_replicas or 1)]
    try:
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        if len(names) > 1 and not gpus:
            logical = [tf.config.LogicalDeviceConfiguration() for _ in names]
            tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], logical)
        if sharing_cores > 1 and not gpus:
            tf.config.threading.set_intra_op_parallelism_threads(max(1, available_cores() // sharing_cores))
    except RuntimeError:
        # A notebook may have started TensorFlow already. Its devices will do if there are enough.
        if not {f"/device:{name}" for name in names} <= {d.name for d in tf.config.list_logical_devices()}:
            raise UserError("TensorFlow has already started with other devices. Restart Python first.") from None
    return names


def _choose_gpus(options: DeviceOptions, process: int, processes: int) -> list[tf.config.PhysicalDevice]:
    if options.device.lower() == "cpu":
        return []
    gpus = tf.config.list_physical_devices("GPU")
    if any(number >= len(gpus) for number in options.gpu_numbers):
        raise UserError(
            f"--device={options.device}, but TensorFlow finds {len(gpus)} GPUs. "
            + ("They are numbered from 0." if gpus else f"{_why_no_gpu()} To do without, give --device=cpu.")
        )
    reserved = os.environ.get(GPUS_VARIABLE, "")
    if reserved.isdecimal() and len(gpus) < int(reserved):
        raise UserError(
            f"the job reserves {reserved} GPUs for this process ({GPUS_VARIABLE}), but TensorFlow finds {len(gpus)}. "
            + ("Check CUDA_VISIBLE_DEVICES and `nvidia-smi`." if gpus else _why_no_gpu())
        )
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not gpus and not hidden and any(_DEVICE_FILES.glob("nvidia[0-9]*")):
        log.warning("this machine has a GPU, but the CPU is used. %s --device=cpu ends this warning.", _why_no_gpu())
    gpus = [gpus[number] for number in options.gpu_numbers] or gpus
    each = options.num_replicas or max(1, len(gpus) // processes)
    if gpus and each * processes > len(gpus):
        raise UserError(
            f"{processes} workers of {each} replicas need more than the {len(gpus)} GPUs here. "
            "Lower --num_replicas or --num_workers, or give --device=cpu."
        )
    gpus = gpus[process * each : (process + 1) * each]
    _require_cudnn_for(gpus)
    return gpus


def _require_cudnn_for(gpus: list[tf.config.PhysicalDevice]) -> None:
    """cuDNN 9.11 dropped the GPUs before Turing, such as the V100. They would fail in the first step."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # The system's own is used.
        for name in _older_than((7, 5), gpus):
            version = importlib.metadata.version("nvidia-cudnn-cu12")
            if tuple(map(int, version.split(".")[:2])) >= (9, 11):
                raise UserError(
                    f"cuDNN {version} does not support the {name}. Run `pip install 'nvidia-cudnn-cu12<9.11'`."
                )


def _older_than(capability: tuple[int, int], gpus: list[tf.config.PhysicalDevice]) -> list[str]:
    details = {gpu.name: tf.config.experimental.get_device_details(gpu) for gpu in gpus}
    older = (name for name, own in details.items() if own.get("compute_capability", capability) < capability)
    return [details[name].get("device_name", name) for name in older]


def _why_no_gpu() -> str:
    """TensorFlow gives the reason only in its log, which is silenced."""
    causes = []
    try:
        if status := ctypes.CDLL("libcuda.so.1").cuInit(0):
            causes.append(f"NVIDIA's driver answers with CUDA error {status}: see `nvidia-smi`.")
    except OSError:
        causes.append("NVIDIA's driver (libcuda.so.1) is not installed, or not mounted in this container.")
    if not (importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cudnn")):
        causes.append(f"CUDA's libraries are not installed. {how_to_install('cuda')} An image needs --target gpu.")
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        causes.append(f"CUDA_VISIBLE_DEVICES is {visible!r}.")
    return " ".join(causes) or "--verbose shows TensorFlow's reason."


def gpus_without_bfloat16() -> list[str]:
    return _older_than((8, 0), tf.config.get_visible_devices("GPU"))


def usable_precision(precision: str) -> str:
    if precision == "bfloat16" and (older := gpus_without_bfloat16()):
        log.warning("%s has no bfloat16, so training uses float32.", older[0])
        return "float32"
    return precision
