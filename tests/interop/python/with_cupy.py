"""The plug-in beside CuPy, whose streams are destroyed with their objects."""

import unittest

import cupy

import plugin

plugin.Output.streams_may_die = True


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

    def test_the_consumers_stream_may_be_gone_by_the_deleter(self) -> None:
        output = plugin.count(100)
        with cupy.cuda.Stream(non_blocking=True):
            y = cupy.from_dlpack(output)
            self.assertEqual(y.tolist(), list(range(100)))
        del y
        self.assertEqual(output.exports(), 0)

    def test_the_per_thread_stream_works_in_both_directions(self) -> None:
        with cupy.cuda.Stream.ptds as stream:
            output = plugin.scale(2, numbers()[3:6], stream.ptr)
            output.streams_may_die = False
            self.assertEqual(cupy.from_dlpack(output).tolist(), [6, 8, 10])
        self.assertEqual(output.exports(), 0)

    def test_a_reversed_array_is_refused_with_the_reason(self) -> None:
        with self.assertRaisesRegex(RuntimeError, r"strides \[-1\] is not contiguous"):
            plugin.scale(1, numbers()[::-1], 0)


if __name__ == "__main__":
    print("CuPy", cupy.__version__, flush=True)
    alive_at_exit = cupy.from_dlpack(plugin.count(8))
    unittest.main(verbosity=2)
