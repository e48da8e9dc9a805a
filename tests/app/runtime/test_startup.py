import math
import types

import pytest
import tensorflow  # Imported here, with the true environment.

from app.runtime import startup
from data_gen.base.errors import UserError

OLD_CPU, NEW_CPU = "flags\t\t: fma avx2 avx512f\n", "flags\t\t: fma avx2 avx512f avx512_bf16 clzero\n"
ONEDNN = "--xla_cpu_experimental_onednn_custom_call"


@pytest.fixture
def cpu_info(monkeypatch, tmp_path):
    monkeypatch.setattr(startup, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    return tmp_path / "cpuinfo"


@pytest.mark.parametrize(
    ("cpu", "setting", "used"), [(NEW_CPU, "1", True), (NEW_CPU, "0", False), (OLD_CPU, "1", False), (None, "1", False)]
)
def test_xla_multiplies_with_onednn_only_where_that_is_quicker_and_allowed(cpu_info, monkeypatch, cpu, setting, used):
    if cpu:
        cpu_info.write_text(cpu)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", setting)
    assert (f"{ONEDNN}=true" in startup.xla_flags().split()) == used


def test_another_tensorflow_is_refused_with_the_remedy_for_a_notebook(monkeypatch):
    startup.load_tensorflow()
    monkeypatch.setattr(tensorflow, "__version__", "2.19.0")
    with pytest.raises(UserError, match=r"has loaded 2\.19\.0.*restart the session"):
        startup.load_tensorflow()


def test_the_users_own_flags_come_last(cpu_info, monkeypatch):
    cpu_info.write_text(NEW_CPU)
    monkeypatch.setenv("XLA_FLAGS", f"{ONEDNN}=false")
    assert startup.xla_flags().split()[-2:] == [f"{ONEDNN}=true", f"{ONEDNN}=false"]


@pytest.mark.parametrize("owned", [False, True])
def test_only_the_command_lines_own_process_is_tuned(monkeypatch, owned):
    environment, tuned = {}, []
    monkeypatch.setattr(startup.os, "environ", environment)
    monkeypatch.setattr(startup, "_keep_freed_memory", lambda: tuned.append(True))
    monkeypatch.setattr(startup.process, "is_owned", owned)
    monkeypatch.setattr(startup, "sys", types.SimpleNamespace(modules={}))
    startup.load_tensorflow(decoding_batches=math.inf)
    assert bool(tuned) == ("XLA_FLAGS" in environment) == owned
    assert environment.get("TF_ENABLE_ONEDNN_OPTS") == ("0" if owned else None)
