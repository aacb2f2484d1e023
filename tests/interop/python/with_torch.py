"""The plug-in between PyTorch operations."""

import gc
import threading
import unittest
import weakref

import torch

import plugin

SLOW = 100_000_000


def current_stream() -> int:
    _version, handle = torch.cuda.current_stream().__cuda_stream__()
    return int(handle)


def scale(a: float, x: torch.Tensor) -> torch.Tensor:
    return torch.from_dlpack(plugin.scale(a, x, current_stream()))


def numbers(count: int = 1000) -> torch.Tensor:
    return torch.arange(count, dtype=torch.float32, device="cuda")


class Torch(unittest.TestCase):
    def setUp(self) -> None:
        torch.cuda.synchronize()

    def test_a_kernel_runs_on_the_current_stream_behind_slow_work(self) -> None:
        for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
            with torch.cuda.stream(stream):
                x, late = torch.zeros(10, 100, device="cuda"), numbers().view(10, 100)
                torch.cuda._sleep(SLOW)
                x.copy_(late)
                y = scale(3, x)
                x.zero_()
                self.assertEqual(y.tolist(), (3 * late).tolist())

    def test_the_result_is_taken_with_no_copy_and_released(self) -> None:
        output = plugin.count(1000)
        with torch.cuda.stream(torch.cuda.Stream()):
            y = torch.from_dlpack(output)
            self.assertEqual(y.data_ptr(), output.address())
            self.assertEqual(y.tolist(), list(range(1000)))
        self.assertEqual(output.exports(), 1)
        held = [y]
        del y
        thread = threading.Thread(target=held.clear)
        thread.start()
        thread.join()
        self.assertEqual(output.exports(), 0)

    def test_the_result_is_not_reused_under_queued_work(self) -> None:
        self.addCleanup(setattr, plugin.Output, "keep_stream", False)
        for plugin.Output.keep_stream in (False, True):
            self.drop_under_queued_work()

    def drop_under_queued_work(self) -> None:
        zeros, other = torch.zeros(1000, device="cuda"), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            y = torch.from_dlpack(plugin.count(1000))
            y.clone()
            torch.cuda._sleep(4 * SLOW)
            copy = y.clone()
            del y
            with torch.cuda.stream(other):
                overwriters = [scale(1, zeros) for _ in range(8)]
            self.assertEqual(copy.tolist(), list(range(1000)))
        del overwriters

    def test_an_input_that_is_dropped_outlives_our_work_and_is_released(self) -> None:
        x, y = numbers(), torch.ones(1000, device="cuda")
        alive = weakref.ref(x)
        plugin.add_to(2, x, y, current_stream())
        del x
        overwriter = torch.zeros(1000, device="cuda")
        self.assertEqual(y.tolist(), [1 + 2 * i for i in range(1000)])
        plugin.flush()
        self.assertIsNone(alive())
        del overwriter

    def test_offsets_scalars_and_empty_tensors_are_read_rightly(self) -> None:
        for x in (numbers()[7:20], numbers()[5], numbers(0), numbers(6).view(3, 1, 2)):
            y = scale(2, x)
            self.assertEqual((y.shape, y.tolist()), (x.shape, (2 * x).tolist()))

    def test_other_tensors_are_refused_with_the_reason(self) -> None:
        with self.assertRaisesRegex(RuntimeError, r"strides \[1, 100\] is not contiguous"):
            scale(1, numbers().view(10, 100).t())
        with self.assertRaisesRegex(RuntimeError, "its elements are bfloat16"):
            scale(1, numbers().bfloat16())

    def test_a_graph_captures_and_replays_the_plug_in(self) -> None:
        x = torch.zeros(1000, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = scale(2, scale(3, x + 1) + 1) - 2
        gc.collect()
        for step in range(3):
            x.copy_(numbers() + step)
            overwriter = scale(0, x)
            graph.replay()
            self.assertEqual(y.tolist(), (6 * (x + 1)).tolist())
            self.assertEqual(overwriter.count_nonzero().item(), 0)

    def test_a_result_dropped_in_a_capture_leaves_it_intact(self) -> None:
        x, stream, graph = numbers(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            earlier, on_default = [scale(1, x)], []
        on_default.append(scale(1, x))
        with torch.cuda.graph(graph, stream=stream):
            earlier.clear()
            on_default.clear()
            plugin.flush()
            y = x + 1
        graph.replay()
        self.assertEqual(y.tolist(), list(range(1, 1001)))


if __name__ == "__main__":
    print("PyTorch", torch.__version__, flush=True)
    alive_at_exit = scale(1, numbers())
    unittest.main(verbosity=2)
