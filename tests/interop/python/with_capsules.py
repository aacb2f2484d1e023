"""The capsule hand-shake with the plug-in on both sides, which needs no other library."""

import unittest
from typing import Any

import plugin

LEGACY_STREAM, PER_THREAD_STREAM = 0, 2


class Capsules(unittest.TestCase):
    def test_a_capsule_that_is_taken_is_deleted_by_its_taker(self) -> None:
        numbers = plugin.count(4)
        for stream in (LEGACY_STREAM, PER_THREAD_STREAM):
            self.assertEqual(plugin.scale(2, numbers, stream).head(4), [0, 2, 4, 6])
        self.assertEqual(numbers.exports(), 0)

    def test_a_capsule_that_nobody_takes_deletes_its_tensor(self) -> None:
        numbers = plugin.count(4)
        capsules = [numbers.__dlpack__(), numbers.__dlpack__(max_version=(1, 3))]
        self.assertIn('"dltensor"', repr(capsules[0]))
        self.assertIn('"dltensor_versioned"', repr(capsules[1]))
        self.assertEqual(numbers.exports(), 2)
        capsules.clear()
        self.assertEqual(numbers.exports(), 0)

    def test_an_old_producer_gives_the_legacy_struct(self) -> None:
        numbers = plugin.count(3)

        class Old:
            def __dlpack__(self, stream: int) -> Any:
                return numbers.__dlpack__(stream=stream)

        self.assertEqual(plugin.scale(3, Old(), LEGACY_STREAM).head(3), [0, 3, 6])
        self.assertEqual(numbers.exports(), 0)

    def test_work_on_a_side_stream_is_handed_back(self) -> None:
        x, y = plugin.count(3), plugin.count(3)
        plugin.add_to(2, x, y, LEGACY_STREAM)
        self.assertEqual(plugin.scale(1, y, LEGACY_STREAM).head(3), [0, 3, 6])

    def test_a_bad_stream_is_a_buffer_error(self) -> None:
        with self.assertRaisesRegex(BufferError, "it is -2"):
            plugin.count(1).__dlpack__(stream=-2)


if __name__ == "__main__":
    alive_at_exit = plugin.count(8).__dlpack__(max_version=(1, 0))
    unittest.main(verbosity=2)
