"""The Python half of the plug-in, on ctypes. PLUGIN names the shared library."""

from __future__ import annotations

import atexit
import ctypes
import os
import weakref
from ctypes import byref, c_bool, c_char_p, c_float, c_size_t, c_ssize_t, c_void_p
from typing import Any

CUDA = 2
VERSIONED, LEGACY = b"dltensor_versioned", b"dltensor"
# A capsule keeps the pointer to its name, so the names must live for ever.
USED = {VERSIONED: b"used_dltensor_versioned", LEGACY: b"used_dltensor"}


class Contents(ctypes.Structure):
    """What a capsule holds."""

    _fields_ = (("pointer", c_void_p), ("legacy", c_bool))


def _python(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new_capsule = _python("PyCapsule_New", ctypes.py_object, c_void_p, c_char_p, c_void_p)
_get_name = _python("PyCapsule_GetName", c_char_p, ctypes.py_object)
_set_name = _python("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, c_char_p)
_get_pointer = _python("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_char_p)

# CDLL lets go of the interpreter's lock for each call. A deleter on the library's thread may need it.
library = ctypes.CDLL(os.environ["PLUGIN"])
library.plugin_last_error.restype = c_char_p
library.output_address.restype = ctypes.c_uint64
library.output_exports.restype = c_size_t
library.plugin_use_python(ctypes.pythonapi.PyCapsule_IsValid, ctypes.pythonapi.PyCapsule_GetPointer)


def check(status: int, error: type[Exception] = RuntimeError) -> None:
    """Raises the plug-in's message if a call failed."""
    if status != 0:
        raise error(library.plugin_last_error().decode())


handle = c_void_p()
check(library.plugin_open(c_size_t(0), byref(handle)))


@atexit.register
def flush() -> None:
    """Runs the pending deleters. At exit, that is while there is still an interpreter."""
    check(library.plugin_flush(handle))


def take(tensor: Any, stream: int) -> Contents:
    """Asks for a tensor that is ready on `stream`, and takes it out of its capsule."""
    try:
        capsule = tensor.__dlpack__(stream=stream or 1, max_version=(1, 0))
    except TypeError:
        capsule = tensor.__dlpack__(stream=stream or 1)
    name = _get_name(capsule)
    contents = Contents(_get_pointer(capsule, name), name == LEGACY)
    _set_name(capsule, USED[name])
    return contents


class Output:
    """A tensor of the plug-in's, for any library's `from_dlpack`."""

    keep_stream = False
    """Set it for a consumer that never destroys a stream, so that the memory waits for that stream alone."""

    def __init__(self, pointer: c_void_p) -> None:
        self._pointer = pointer
        weakref.finalize(self, library.output_drop, pointer)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("the plug-in makes no copies")
        contents = Contents()
        status = library.output_export(
            self._pointer,
            None if stream is None else byref(c_ssize_t(stream)),
            max_version and (ctypes.c_uint32 * 2)(*max_version),
            c_bool(self.keep_stream),
            byref(contents),
        )
        check(status, BufferError)
        name = LEGACY if contents.legacy else VERSIONED
        return _new_capsule(contents.pointer, name, library.capsule_destructor)

    def address(self) -> int:
        """Where the elements are."""
        return int(library.output_address(self._pointer))

    def exports(self) -> int:
        """How many exports still hold the memory, once the pending deleters have run."""
        flush()
        return int(library.output_exports(self._pointer))

    def head(self, count: int) -> list[float]:
        """Downloads the first elements."""
        values = (c_float * count)()
        check(library.output_read(self._pointer, values, c_size_t(count)))
        return list(values)


def scale(a: float, x: Any, stream: int) -> Output:
    """`a * x`, on a stream that must outlive the result."""
    out = c_void_p()
    check(library.plugin_scale(handle, c_void_p(stream), c_float(a), take(x, stream), byref(out)))
    return Output(out)


def add_to(a: float, x: Any, y: Any, stream: int) -> None:
    """`y += a * x`, in the order of `stream`."""
    tensors = take(x, stream), take(y, stream)
    check(library.plugin_add_to(handle, c_void_p(stream), c_float(a), *tensors))


def count(length: int) -> Output:
    """0, 1, and so on, which arrive late."""
    out = c_void_p()
    check(library.plugin_count(handle, ctypes.c_uint16(length), byref(out)))
    return Output(out)
