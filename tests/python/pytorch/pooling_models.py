"""Models that pool in each way that `accelerate` has to find."""

import functools
import io

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.functional import avg_pool2d as imported_pool

SCALE = 1.0
CALLS = 0
POOLS = {"max": F.max_pool2d}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)
        self.pool = nn.MaxPool2d(2)

    def forward(self, x):
        x = F.avg_pool2d(self.pool(self.conv(x)), 2, 1)
        return x * 2 if self.training else x


def helper(x):
    return torch.max_pool2d(x, 2)


class Spellings(nn.Module):
    def forward(self, x):
        pooled = [nn.functional.max_pool2d(x, size) for size in (2, 2)]
        by_name = getattr(F, "lp_pool2d")(x, 2, 2)  # noqa: B009
        return SCALE * (sum(pooled) + by_name + imported_pool(x, 2) + helper(x) + self.rest(x))

    @staticmethod
    def rest(x):
        return (lambda x: F.adaptive_avg_pool2d(x, 1))(x)


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = functools.partial(F.avg_pool2d, kernel_size=2)

    def forward(self, x):
        return self.pool(x)


class Table(nn.Module):
    def forward(self, x):
        return POOLS["max"](x, 2)


class Decorated(nn.Module):
    @torch.enable_grad()
    def forward(self, x):
        return F.max_pool2d(x, 2)


class Importer(nn.Module):
    def forward(self, x):
        from torch.nn.functional import max_pool2d

        return max_pool2d(x, 2)


class Counter(nn.Module):
    def forward(self, x):
        global CALLS
        CALLS += 1
        return F.max_pool2d(x, 2)


class Negated(nn.MaxPool2d):
    def __init__(self):
        super().__init__(2)

    def forward(self, x):
        return -super().forward(-x)


class Inheritor(nn.AvgPool2d):
    def __init__(self):
        super().__init__(3, 1, 1)


class Backbone(nn.Module):
    def features(self, x):
        return F.max_pool2d(x, 2)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = Backbone()

    def forward(self, x):
        return self.backbone.features(x)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        return self.scale * F.max_pool2d(x, 2)


def parametrized():
    return nn.utils.parametrize.register_parametrization(Scaled(), "scale", nn.Softplus())


def traced():
    return torch.fx.symbolic_trace(Net())


STYLES = [Net, Spellings, Holder, Table, Decorated, Importer, Counter, Negated, Inheritor, traced]
STYLES += [Head, parametrized]


def step(model, x):
    y = model(x)
    return y, torch.autograd.grad(y.square().sum(), [x, *model.parameters()])


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)
