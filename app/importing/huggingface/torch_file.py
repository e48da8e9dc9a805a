"""Reads a file of `torch.save` without PyTorch, whose wheels replace TensorFlow's CUDA libraries.

Such a file is a pickle of tensors, each a view of a storage, and the storages' bytes. Both are members of a zip, or
before PyTorch 1.6 follow each other. The pickle can name only what is listed here, and none of that acts.
"""

import collections
import functools
import io
import math
import pickle
import pickletools
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np

_MAGIC = 0x1950A86A20F9469CFC6C
_TYPES = {"Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": ml_dtypes.bfloat16, "Bool": "?"}
_TYPES |= {"Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1"}
_LARGEST_PICKLE = 1 << 24  # Bytes. It holds about 150 for each tensor.


class _Storage(NamedTuple):
    type: str
    key: str
    size: int

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(_TYPES[self.type])


class _View(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.removesuffix("Storage") in _TYPES:
            return name.removesuffix("Storage")
        return {
            ("collections", "OrderedDict"): lambda *items: collections.OrderedDict(*items),
            ("torch._utils", "_rebuild_tensor_v2"): lambda *fields: _View(*fields[:4]),
            ("torch._utils", "_rebuild_parameter"): lambda view, *_: view,
        }[module, name]

    def persistent_load(self, saved: Any) -> _Storage:
        _, kind, key, _device, size, *_ = saved
        return _Storage(kind, key, size)


def read_tensors(path: Path) -> dict[str, Callable[[], np.ndarray]]:
    """Each is read when it is called for. A damaged file may raise any error, then or now."""
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    views, content = (_zipped if is_zip else _plain)(path)

    def read(view: _View) -> np.ndarray:
        dtype, stored = view.storage.dtype, content(view.storage)
        if math.prod(view.shape) * dtype.itemsize > len(stored):
            raise ValueError("a tensor is larger than its storage")
        strides = [stride * dtype.itemsize for stride in view.strides]
        return np.ndarray(view.shape, dtype, stored, view.offset * dtype.itemsize, strides)  # It checks the bounds.

    if not all(isinstance(name, str) and isinstance(view, _View) for name, view in views.items()):
        raise ValueError("it holds more than tensors")
    return {name: functools.partial(read, view) for name, view in views.items()}


def _zipped(path: Path) -> tuple[Any, Callable[[_Storage], bytes]]:
    def content(storage: _Storage) -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{folder}/data/{storage.key}")

    with zipfile.ZipFile(path) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("PyTorch does not compress")
        folder = archive.namelist()[0].partition("/")[0]
        return _next_pickle(io.BytesIO(archive.read(f"{folder}/data.pkl"))), content


def _plain(path: Path) -> tuple[Any, Callable[[_Storage], bytes]]:
    with path.open("rb") as file:
        magic, _version, system, views, keys = (_next_pickle(file) for _ in range(5))
        place = file.tell()
    storages, starts = {view.storage.key: view.storage for view in views.values()}, {}
    for key in keys:
        starts[key] = place + 8  # After its size.
        place = starts[key] + storages[key].size * storages[key].dtype.itemsize
    if magic != _MAGIC or not system["little_endian"] or place != path.stat().st_size:
        raise ValueError("it is not a whole file of PyTorch's")

    def content(storage: _Storage) -> bytes:
        with path.open("rb") as file:
            file.seek(starts[storage.key])
            return file.read(storage.size * storage.dtype.itemsize)

    return views, content


def _next_pickle(file: IO[bytes]) -> Any:
    start, content = file.tell(), io.BytesIO(file.read(_LARGEST_PICKLE))
    for code, argument, _ in pickletools.genops(content):
        # The unpickler would reserve memory up to such a number.
        if code.name.endswith("PUT") and not 0 <= (argument or 0) < _LARGEST_PICKLE:
            raise ValueError("it numbers more objects than it can hold")
    file.seek(start + content.tell())
    content.seek(0)
    return _Unpickler(content).load()
