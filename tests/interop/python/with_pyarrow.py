"""pyarrow as the judge of our structs. It needs no CUDA support: the buffers are moved for it, and all else stays."""

from __future__ import annotations

import ctypes
import datetime
import decimal
import os
import re
import unittest
from collections.abc import Iterator
from ctypes import POINTER, byref, c_bool, c_int64, c_size_t, c_void_p

import pyarrow as pa

import plugin

CPU = 1
driver = ctypes.CDLL(os.environ.get("CUDA_DRIVER_LIBRARY", "libcuda.so.1"))


class Array(ctypes.Structure):
    pass


Array._fields_ = (
    *((name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", POINTER(c_void_p)),
    ("children", POINTER(POINTER(Array))),
    *((name, c_void_p) for name in ("dictionary", "release", "private_data")),
)


class DeviceArray(ctypes.Structure):
    _fields_ = (
        ("array", Array),
        ("device_id", c_int64),
        ("device_type", ctypes.c_int32),
        ("sync_event", POINTER(c_void_p)),
        ("reserved", c_int64 * 3),
    )


Schema = c_int64 * 9
assert (ctypes.sizeof(DeviceArray), ctypes.sizeof(Schema)) == (128, 72)


def call(name: str, *arguments: object) -> None:
    status = getattr(driver, name)(*arguments)
    assert status == 0, f"{name} returned {status}"


def copy_bytes(target: int | None, source: int, size: int) -> None:
    if size > 0:
        call("cuMemcpyAsync", c_void_p(target), c_void_p(source), c_size_t(size), None)
        call("cuStreamSynchronize", None)


def read(kind: type, address: int, index: int) -> int:
    value = kind()
    copy_bytes(ctypes.addressof(value), address + index * ctypes.sizeof(value), ctypes.sizeof(value))
    return value.value


def sizes(array: Array, kind: pa.DataType) -> list[int | None]:
    """The size of each buffer, by Arrow's specification, unless it is not to be moved."""
    rows = array.offset + array.length
    bitmap = (rows + 7) // 8
    offset = c_int64 if str(kind).startswith("large_") else ctypes.c_int32
    width = ctypes.sizeof(offset)
    match re.split(r"[<\[(]", str(kind).removeprefix("large_"))[0]:
        case "null" | "run_end_encoded":
            return []
        case "struct" | "fixed_size_list":
            return [bitmap]
        case "sparse_union":
            return [rows]
        case "dense_union":
            return [rows, rows * 4]
        case "list" | "map":
            return [bitmap, (rows + 1) * width]
        case "list_view":
            return [bitmap, rows * width, rows * width]
        case "string" | "binary":
            return [bitmap, (rows + 1) * width, read(offset, array.buffers[1], rows)]
        case "string_view" | "binary_view":
            # The last buffer stays where it is, since Arrow C++ writes and reads it on the host.
            data = ctypes.cast(array.buffers[array.n_buffers - 1], POINTER(c_int64))
            return [bitmap, rows * 16, *(data[i] for i in range(array.n_buffers - 3)), None]
        case _:
            return [bitmap, (rows * kind.bit_width + 7) // 8]


def slots(array: Array, kind: pa.DataType) -> Iterator[tuple[Array, int, int]]:
    """Each buffer that is not null, with its size."""
    own = sizes(array, kind)
    assert (array.n_buffers, array.n_children) == (len(own), kind.num_fields), kind
    yield from ((array, index, size) for index, size in enumerate(own) if size is not None and array.buffers[index])
    for index in range(kind.num_fields):
        yield from slots(array.children[index].contents, kind.field(index).type)
    if pa.types.is_dictionary(kind):
        yield from slots(Array.from_address(array.dictionary), kind.value_type)


KEPT: list[pa.Buffer] = []


def move(exported: DeviceArray, schema: pa.Schema, device_type: int) -> None:
    """Copies the buffers to the device or the host, and points the struct at the copies."""
    if exported.sync_event:
        call("cuEventSynchronize", c_void_p(exported.sync_event[0]))
    for array, index, size in slots(exported.array, pa.struct(schema)):
        copy = c_void_p()
        if device_type == CPU:
            KEPT.append(pa.allocate_buffer(size + 1))
            copy.value = KEPT[-1].address
        else:
            call("cuMemAlloc_v2", byref(copy), c_size_t(size + 1))
        copy_bytes(copy.value, array.buffers[index], size)
        array.buffers[index] = copy.value
    exported.device_type, exported.device_id = device_type, -1 if device_type == CPU else 0
    exported.sync_event = None


def echo(batch: pa.RecordBatch, *, copy: bool = False, upload: bool = True) -> pa.RecordBatch:
    array, schema, out, out_schema = DeviceArray(), Schema(), DeviceArray(), Schema()
    batch._export_to_c_device(ctypes.addressof(array), ctypes.addressof(schema))
    if upload:
        move(array, batch.schema, plugin.CUDA)
    status = plugin.library.plugin_echo(plugin.handle, byref(array), schema, c_bool(copy), byref(out), out_schema)
    pa.Schema._import_from_c(ctypes.addressof(schema))
    plugin.check(status)
    echoed_schema = pa.Schema._import_from_c(ctypes.addressof(out_schema))
    move(out, echoed_schema, CPU)
    return pa.RecordBatch._import_from_c_device(ctypes.addressof(out), echoed_schema)


def sample() -> pa.RecordBatch:
    rows = [None if i % 3 == 1 else i for i in range(21)]
    words = [None if i is None else "é" * (i % 4) for i in rows]
    lists = [None if i is None else words[i : i + i % 4] for i in rows]
    members, kinds = [pa.array(rows), pa.array(words)], pa.array([i % 2 for i in range(21)], pa.int8())
    long_words = pa.array([None if i is None else "é" * i for i in rows], pa.string_view())
    columns = {
        "small": pa.array(rows, pa.int8()),
        "real": pa.array(rows, pa.float64()),
        "flag": pa.array([None if i is None else i % 2 == 0 for i in rows]),
        "time": pa.array(rows, pa.timestamp("us", tz="UTC")),
        "day": pa.array([datetime.date(2020, 1, i + 1) for i in range(21)]),
        "price": pa.array([decimal.Decimal(i) / 4 for i in range(21)], pa.decimal128(9, 2)),
        "word": pa.array(words),
        "long word": pa.array(words, pa.large_string()),
        "point": pa.array([None if i % 5 == 0 else {"x": rows[i], "in": {"w": words[i]}} for i in range(21)]),
        "nothing": pa.nulls(21),
        "bytes": pa.array(words, pa.binary()),
        "code": pa.array([b"%03d" % i for i in range(21)], pa.binary(3)),
        "view": pa.concat_arrays([long_words[:14], long_words[14:]]),
        "short view": pa.array(words, pa.binary_view()),
        "list": pa.array(lists),
        "long list": pa.array(lists, pa.large_list(pa.string())),
        "list view": pa.array(lists, pa.list_view(pa.string())),
        "pair": pa.array([None if i is None else [i, None] for i in rows], pa.list_(pa.int16(), 2)),
        "map": pa.array([None if i is None else {"k": i} for i in rows], pa.map_(pa.string(), pa.int32())),
        "dictionary": pa.array(words).dictionary_encode(),
        "sparse": pa.UnionArray.from_sparse(kinds, members),
        "dense": pa.UnionArray.from_dense(kinds, pa.array([i // 2 for i in range(21)], pa.int32()), members),
        "runs": pa.RunEndEncodedArray.from_arrays([3, 12, 15, 21], ["a", None, "b", "c"]),
    }
    return pa.record_batch(columns, metadata={"source": "pyarrow"})


class PyArrow(unittest.TestCase):
    def test_batches_and_their_slices_come_back_equal(self) -> None:
        for batch in (sample(), sample().slice(11, 9), sample().slice(4, 0)):
            for copy in (False, True):
                with self.subTest(rows=batch.num_rows, copy=copy):
                    echoed = echo(batch, copy=copy)
                    echoed.validate(full=True)
                    self.assertTrue(echoed.equals(batch, check_metadata=True), echoed)

    def test_what_is_refused_is_released(self) -> None:
        plugin.flush()
        before = pa.total_allocated_bytes()
        with self.assertRaisesRegex(RuntimeError, "in host memory"):
            echo(sample(), upload=False)
        self.assertEqual(pa.total_allocated_bytes(), before)


if __name__ == "__main__":
    print("pyarrow", pa.__version__, flush=True)
    context = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    unittest.main(verbosity=2)
