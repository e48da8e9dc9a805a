"""There is no GPU to test on, so TensorFlow is told of imaginary ones."""

import pytest
import tensorflow as tf

from app.config.cluster import DeviceOptions
from app.runtime import devices
from app.runtime.devices import _choose_gpus, usable_precision
from data_gen.base.errors import UserError

GPUS = [tf.config.PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in range(4)]


@pytest.fixture(autouse=True)
def _four_gpus(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _kind: GPUS)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _gpu: {})
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _kind: GPUS)


@pytest.mark.parametrize(
    ("options", "share", "numbers"),
    [
        ({}, (0, 1), [0, 1, 2, 3]),
        ({"device": "cpu"}, (0, 1), []),
        ({"device": "3,1"}, (0, 1), [3, 1]),
        ({"num_replicas": 2}, (0, 1), [0, 1]),
        ({}, (1, 2), [2, 3]),
    ],
)
def test_gpus_are_chosen_and_divided_among_local_workers(options, share, numbers):
    assert _choose_gpus(DeviceOptions(**options), *share) == [GPUS[number] for number in numbers]


def test_more_replicas_than_gpus_are_refused():
    with pytest.raises(UserError, match="more than the 4 GPUs here"):
        _choose_gpus(DeviceOptions(num_replicas=3), 0, 2)


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "float32"), ((8, 0), "bfloat16")])
def test_an_old_gpu_falls_back_to_float32_with_a_warning(monkeypatch, caplog, capability, precision):
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _gpu: {"compute_capability": capability})
    assert usable_precision("bfloat16") == precision
    assert ("has no bfloat16" in caplog.text) == (precision == "float32")


@pytest.mark.parametrize(
    ("capability", "cudnn", "works"),
    [((7, 0), "9.10.2.21", True), ((7, 5), "9.29.0.40", True), ((7, 0), "9.11.0.98", False)],
)
def test_a_gpu_that_the_installed_cudnn_has_dropped_is_refused_at_the_start(monkeypatch, capability, cudnn, works):
    details = {"compute_capability": capability, "device_name": "Tesla V100"}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _gpu: details)
    monkeypatch.setattr("importlib.metadata.version", {"nvidia-cudnn-cu12": cudnn}.get)
    if works:
        assert _choose_gpus(DeviceOptions(), 0, 1) == GPUS
    else:
        with pytest.raises(UserError, match=r"does not support the Tesla V100.*cudnn-cu12<9\.11"):
            _choose_gpus(DeviceOptions(), 0, 1)


def test_fewer_gpus_than_the_job_reserves_are_refused(monkeypatch):
    monkeypatch.setenv("LOCKSTEP_GPUS", "4")
    assert _choose_gpus(DeviceOptions(), 0, 1) == GPUS
    monkeypatch.setenv("LOCKSTEP_GPUS", "8")
    with pytest.raises(UserError, match=r"reserves 8 GPUs .* finds 4"):
        _choose_gpus(DeviceOptions(), 0, 1)


@pytest.mark.parametrize(("visible", "device"), [("5", "auto"), ("", "auto"), ("5", "cpu")])
def test_a_gpu_that_tensorflow_cannot_use_gets_a_warning_with_the_cause(monkeypatch, caplog, tmp_path, visible, device):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _kind: [])
    monkeypatch.setattr(devices, "_DEVICE_FILES", tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    (tmp_path / "nvidia0").touch()
    assert _choose_gpus(DeviceOptions(device=device), 0, 1) == []
    warned = (visible, device) == ("5", "auto")
    assert ("has a GPU, but the CPU is used" in caplog.text) == ("CUDA_VISIBLE_DEVICES is '5'" in caplog.text) == warned
