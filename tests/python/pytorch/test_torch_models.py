"""Whole models, accelerated, against the originals."""

import copy
import importlib.metadata

import pytest
import timm
import torch
import torchvision
from PIL import Image
from poolkit.torch import accelerate
from torch.testing import assert_close


def poolformer():
    model = timm.create_model("poolformer_s12")
    for name, parameter in model.named_parameters():
        if "layer_scale" in name:  # it starts so small that it would hide the pooling
            torch.nn.init.ones_(parameter)
    return model


# Each with about the smallest image that it takes.
MODELS = {
    "resnet18": (torchvision.models.resnet18, 64),
    "googlenet": (lambda: torchvision.models.googlenet(init_weights=False), 64),
    "squeezenet1_1": (torchvision.models.squeezenet1_1, 64),
    "inception_v3": (
        lambda: torchvision.models.inception_v3(init_weights=False, aux_logits=False),
        107,
    ),
    "densenet121": (torchvision.models.densenet121, 64),
    "poolformer_s12": (
        poolformer,
        64,
    ),
}


def results(model, x):
    with torch.inference_mode():
        inferred = model.eval()(x)
    torch.manual_seed(1)  # for dropout
    trained = model.train()(x)
    loss = sum(y.square().mean() for y in (trained if isinstance(trained, tuple) else [trained]))
    return inferred, trained, torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_outputs_and_gradients_match(name, layout, pytorch_pools):
    make, size = MODELS[name]
    # In float32 an untrained network magnifies the last bit of an average beyond any tolerance.
    original = make().to(torch.float64, memory_format=layout)
    accelerated = accelerate(copy.deepcopy(original))
    x = torch.randn(2, 3, size, size).to(torch.float64, memory_format=layout)
    assert_close(results(accelerated, x), results(original, x))
    with pytorch_pools() as ran, torch.inference_mode():
        y = accelerated.float().eval()(x.float())
    assert not ran
    assert_close(y, original.float().eval()(x.float()), rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["googlenet", "inception_v3"])
def test_a_whole_model_compiles_to_one_graph(name, compile_graph):
    make, size = MODELS[name]
    model, x = accelerate(make().eval()), torch.randn(1, 3, size, size)
    with torch.no_grad():
        assert_close(compile_graph(model)(x), model(x))


def test_a_pretrained_model_sees_the_same_cat(pytorch_pools):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    path = importlib.metadata.distribution("scikit-image").locate_file("skimage/data/chelsea.png")
    with Image.open(path) as photograph:
        x = prepare(photograph.convert("RGB"))[None]
    with torch.inference_mode():
        expected = model(x).topk(5)
        with pytorch_pools() as ran:
            found = accelerate(model)(x).topk(5)
    assert not ran
    assert_close(found, expected)
    assert found.indices[0, 0] in range(281, 286)  # ImageNet's house cats
