"""The options that make XLA quickest on this CPU."""

import os
from pathlib import Path

_CPU_INFO = Path("/proc/cpuinfo")


def xla_flags() -> str:
    """The value for XLA_FLAGS. The user's own flags come last, and win."""
    flags = ["--xla_cpu_prefer_vector_width=512"]  # XLA leaves AVX-512 unused unless it is asked.
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and has_avx512_bf16():
        # Here oneDNN's products beat XLA's own, in float32 too. With AVX2 they do not.
        flags.append("--xla_cpu_experimental_onednn_custom_call=true")
    return " ".join([*flags, os.environ.get("XLA_FLAGS", "")])


def has_avx512_bf16() -> bool:
    try:
        return b"avx512_bf16" in _CPU_INFO.read_bytes().split()
    except OSError:  # Only Linux has the file.
        return False
