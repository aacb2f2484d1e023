"""The plug-in beside CuPy, whose streams are destroyed with their objects."""

import time
import unittest
import weakref
from typing import Any

import cupy

import plugin

SPIN = cupy.RawKernel(
    'extern "C" __global__ void spin(long long n) { for (long long from = clock64(); clock64() - from < n;); }', "spin"
)


def keep_busy() -> None:
    """Holds up the current stream for about 300 ms."""
    SPIN((1,), (1,), (cupy.int64(600_000_000),))


def numbers() -> cupy.ndarray:
    return cupy.asarray([float(i) for i in range(100)], dtype=cupy.float32)


class CuPy(unittest.TestCase):
    def test_the_result_is_taken_with_no_copy_and_released(self) -> None:
        output = plugin.count(100)
        y = cupy.from_dlpack(output)
        self.assertEqual(y.data.ptr, output.address())
        self.assertEqual(y.tolist(), list(range(100)))
        del y
        self.assertEqual(output.exports(), 0)

    def read_on_a_stream_that_dies(self, output: plugin.Output, non_blocking: bool) -> tuple[Any, Any, Any]:
        """The imported array, a copy of it that is still to be made, and the event behind that."""
        copy = numbers()[::-1].copy()
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
            y = cupy.from_dlpack(output)
            keep_busy()
            copy.data.copy_from_device_async(y.data, y.nbytes, stream)
            copied = stream.record()
        alive = weakref.ref(stream)
        del stream
        self.assertIsNone(alive())
        return y, copy, copied

    def test_the_consumers_stream_may_be_gone_by_the_deleter(self) -> None:
        other, zeros = cupy.cuda.Stream(non_blocking=True), cupy.zeros(100, dtype=cupy.float32)
        # The first use of a kernel may have to load it, which waits for those that are running.
        plugin.scale(1, zeros, other.ptr)
        for non_blocking in (False, True):
            y, copy, copied = self.read_on_a_stream_that_dies(plugin.count(100), non_blocking)
            del y
            time.sleep(0.02)
            with other:
                overwriters = [plugin.scale(1, zeros, other.ptr) for _ in range(8)]
                other.synchronize()
                del overwriters
            self.assertFalse(copied.done, "the wait for the consumer's work held up another stream")
            copied.synchronize()
            self.assertEqual(copy.tolist(), list(range(100)))

    def test_the_memory_comes_back_after_the_work_and_leaves_a_capture_intact(self) -> None:
        for non_blocking in (False, True):
            output, x = plugin.count(100), numbers()
            y, copy, copied = self.read_on_a_stream_that_dies(output, non_blocking)
            with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
                stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
                x.data.memset_async(0, x.nbytes, stream)
                del y
                self.assertEqual(output.exports(), 0)
                graph = stream.end_capture()
                self.assertTrue(copied.done)
                graph.launch(stream)
                self.assertEqual((x.tolist(), copy.tolist()), ([0] * 100, list(range(100))))

    def test_the_per_thread_stream_works_in_both_directions(self) -> None:
        with cupy.cuda.Stream.ptds as stream:
            output = plugin.scale(2, numbers()[3:6], stream.ptr)
            self.assertEqual(cupy.from_dlpack(output).tolist(), [6, 8, 10])
        self.assertEqual(output.exports(), 0)

    def test_a_reversed_array_is_refused_with_the_reason(self) -> None:
        with self.assertRaisesRegex(RuntimeError, r"strides \[-1\] is not contiguous"):
            plugin.scale(1, numbers()[::-1], 0)


if __name__ == "__main__":
    print("CuPy", cupy.__version__, flush=True)
    SPIN.compile()
    alive_at_exit = cupy.from_dlpack(plugin.count(8))
    unittest.main(verbosity=2)
