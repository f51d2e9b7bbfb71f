"""What only a GPU can show, through the C API. scripts/gpu-check runs each class apart."""

import itertools
import math
import unittest

import torch
from harness import BenchError
from harness.cases import Case
from harness.gpu.plan import Plan
from harness.gpu.pytorch import DEVICE, fault, random_input, spoiled

LAYOUTS = ("first", "last")
LARGE = (
    Case("overlapping", "max", (32, 64, 112, 112), window=3, stride=2, pad=1),
    Case("wide", "max", (16, 32, 90, 91), window=13, pad=6),
    Case("dilated", "max", (16, 30, 90, 91), window=3, dilation=2),
    Case("average", "avg", (32, 64, 56, 56), window=3, pad=1, exclude_pad=True),
    Case("sequence", "avg", (32, 128, 4001), window=25),
    Case("volume max", "max", (4, 32, 24, 56, 56), window=3, stride=2, pad=1),
    Case("volume average", "avg", (4, 32, 24, 56, 56), window=3, stride=2, pad=1),
    Case("adaptive max", "max", (16, 128, 65, 65), bins=6),
    Case("adaptive average", "avg", (16, 128, 65, 65), bins=6),
    Case("adaptive upward", "max", (16, 128, 13, 13), bins=50),
    Case("adaptive volume max", "max", (4, 32, 25, 41, 41), bins=7),
    Case("adaptive volume average", "avg", (4, 32, 25, 41, 41), bins=7),
    Case("global max", "max", (2, 4, 1200, 1201), bins=1),
    Case("global average", "avg", (2, 4, 1200, 1201), bins=1),
)


class Training:
    """A case's arrays, and its plan."""

    def __init__(self, case, layout, dtype):
        self.x = random_input(case.shape, layout, dtype)
        self.plan = Plan(case.layer, self.x)
        self.y, self.dx = self.plan.new_output(), torch.empty_like(self.x)
        self.dy = torch.randn_like(self.y)

    def spoil(self):
        spoiled(self.y), spoiled(self.dx), spoiled(self.plan.saved)

    def step(self):
        self.plan.forward_saving(self.x, self.y)
        self.plan.backward(self.x, self.dy, self.dx)

    def arrays(self):
        return self.x, self.y, self.dy, self.dx


def bits(array):
    return array.view({2: torch.int16, 4: torch.int32}[array.itemsize]).clone()


class Repeatable(unittest.TestCase):
    def test_backward_is_right_and_gives_the_same_bits(self):
        for case, layout, dtype in itertools.product(LARGE, LAYOUTS, (torch.float32, torch.half)):
            with self.subTest(case.name, layout=layout, dtype=dtype):
                t, runs = Training(case, layout, dtype), []
                if dtype == torch.half and case.bins == 1:
                    t.dy *= 1000  # or dx would be subnormal
                for _ in range(4):
                    t.spoil()
                    t.step()
                    runs.append((bits(t.y), bits(t.dx)))
                self.assertIsNone(fault(case, *t.arrays()), t.plan.backward_kernel)
                for run in runs[1:]:
                    self.assertTrue(all(map(torch.equal, run, runs[0])), t.plan.backward_kernel)


class Graphs(unittest.TestCase):
    def test_a_captured_step_waits_for_its_replay_and_reads_new_data(self):
        for case, layout in itertools.product(LARGE, LAYOUTS):
            with self.subTest(case.name, layout=layout):
                t, graph = Training(case, layout, torch.float32), torch.cuda.CUDAGraph()
                t.spoil()
                with torch.cuda.graph(graph):
                    Plan(case.layer, t.x)  # made and freed during the capture
                    t.step()
                torch.cuda.synchronize()
                self.assertTrue(t.y.isnan().all() and t.dx.isnan().all(), "ran before its replay")
                for _ in range(2):
                    t.x.normal_(), t.dy.normal_()
                    graph.replay()
                    self.assertIsNone(fault(case, *t.arrays()))


class Refusals(unittest.TestCase):
    def test_host_memory_is_refused_and_the_gpu_stays_usable(self):
        case = Case("small", "max", (2, 4, 8, 8), window=2, stride=2)
        t = Training(case, "first", torch.float32)
        t.step()
        calls = {"forward": {"x": t.x, "y": t.y}, "backward": {"x": t.x, "dy": t.dy, "dx": t.dx}}
        for call, name in (
            ("forward", "x"),
            ("forward", "y"),
            ("backward", "dy"),
            ("backward", "dx"),
        ):
            with self.subTest(name), self.assertRaisesRegex(BenchError, rf"\b{name}\b"):
                getattr(t.plan, call)(**calls[call] | {name: calls[call][name].cpu()})
        t.spoil()
        t.step()
        self.assertIsNone(fault(case, *t.arrays()))


class Giant(unittest.TestCase):
    """Past 2^31 elements. PyTorch judges them in parts, since its own offsets may not reach."""

    ELEMENTS, SIDE, PARTS, GIGABYTES = 2**31 + 2**24, 48000, 24, 36

    def setUp(self):
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < self.GIGABYTES << 30:
            self.skipTest(f"needs {self.GIGABYTES} GB of free GPU memory")

    def check_in_parts(self, case, layout, axis):
        t = Training(case, layout, torch.half)
        t.spoil()
        t.step()
        for part, arrays in enumerate(
            zip(*(a.chunk(self.PARTS, axis) for a in t.arrays()), strict=True)
        ):
            self.assertIsNone(fault(case, *arrays), f"part {part}, {t.plan.kernel}")

    def test_a_tensor(self):
        shape = (math.ceil(self.ELEMENTS / (32 * 56 * 56)), 32, 56, 56)
        cases = (
            Case("max", "max", shape, window=3, stride=2, pad=1),
            Case("average", "avg", shape, window=3, pad=1),
            Case("wide", "max", shape, window=7, pad=3),
            Case("adaptive", "avg", shape, bins=5),
            Case("global", "max", shape, bins=1),
        )
        for case, layout in itertools.product(cases, LAYOUTS):
            with self.subTest(case.name, layout=layout):
                self.check_in_parts(case, layout, axis=0)

    def test_training_on_one_plane(self):
        for op in ("max", "avg"):
            with self.subTest(op):
                case = Case(op, op, (1, 1, self.SIDE, self.SIDE), window=2, stride=2)
                self.check_in_parts(case, "first", axis=2)

    def test_a_mark_near_the_end_of_one_plane(self):
        side, window = self.SIDE, self.SIDE // 12
        x = torch.zeros(side, side, dtype=torch.uint8, device=DEVICE)
        marked = side * side - side - 5
        x.view(-1)[marked] = 200

        def pooled(layer, x):
            plan = Plan(layer, x)
            y = spoiled(plan.new_output())
            plan.forward(x, y)
            return y

        def winners(layer, x):
            plan = Plan(layer, x)
            indices = spoiled(plan.new_output(torch.int64))
            plan.forward_indices(x, plan.new_output(), indices)
            return indices.flatten().tolist()

        with self.subTest("3x3"):
            y = pooled("poolkit.max(3, 1, 1)", x)
            self.assertEqual(y[-3:, -6:-3].tolist(), [[200] * 3] * 3)
            self.assertEqual(sum(int(part.sum()) for part in y.chunk(self.PARTS)), 9 * 200)
        with self.subTest("sum"):
            self.assertEqual(pooled("poolkit.sum()", x).item(), 200)
        with self.subTest("indices"):
            unmarked = (side - window) * side + side - 2 * window
            self.assertEqual(winners(f"poolkit.max({window})", x)[-2:], [unmarked, marked])
        with self.subTest("global index"):
            self.assertEqual(winners("poolkit.max()", x), [marked])
        with self.subTest("one row"):
            y = pooled("poolkit.max(2)", x.view(-1))
            self.assertEqual(y.nonzero().flatten().tolist(), [marked // 2])
