"""Well-known PyTorch models, untrained, each with the side of its input."""

import re

import timm
import torch
from torchvision import models

MODELS = {
    "inception_v3": (lambda: models.inception_v3(init_weights=False), 299),
    "googlenet": (lambda: models.googlenet(init_weights=False), 224),
    "squeezenet1_1": (models.squeezenet1_1, 230),
    "shufflenet_v2": (models.shufflenet_v2_x0_5, 224),
    "tf_mobilenetv3": (lambda: timm.create_model("tf_mobilenetv3_small_075"), 224),
    "convnext": (lambda: timm.create_model("convnext_atto"), 64),
}


def pools_that_run(model, x):
    """The input shapes that PyTorch's profiler sees."""
    with torch.no_grad(), torch.profiler.profile(record_shapes=True) as profile:
        model(x)
    events = [e for e in profile.events() if e.cpu_parent is None]
    return [e.input_shapes[0] for e in events if re.search("pool|mean", e.name)]
