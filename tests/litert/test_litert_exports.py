"""PyTorch models against their TFLite exports. `make test-litert` runs these."""

import litert_torch
import poolkit
import pytest
import torch
from known_models import MODELS, pools_that_run


@pytest.mark.parametrize("name", MODELS)
def test_every_pool_is_found_and_the_export_is_the_same(name, tmp_path):
    make, size = MODELS[name]
    model, x, path = make().eval(), torch.zeros(1, 3, size, size), tmp_path / "model.tflite"
    litert_torch.convert(model, (x,)).export(str(path))
    assert len(poolkit.scan(path)["layers"]) == len(pools_that_run(model, x)) > 0
    assert poolkit.scan(model, x.shape, against=path)["differences"] == []
