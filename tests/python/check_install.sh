#!/usr/bin/env bash
# Installs the committed package into clean environments outside the checkout, from a wheel and
# from git, and uses it there.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
export SKBUILD_BUILD_DIR=build/wheel # a fixed relative path, so that ccache can help

check() {
  python3 -m venv "$1"
  "$1/bin/pip" install -q "$2"
  "$1/bin/poolkit" info >/dev/null
  "$1/bin/python" - <<'PYTHON'
import importlib.metadata
import importlib.resources

import poolkit

assert poolkit.Layer("torch.MaxPool1d(2)")([[1.0, 3.0, 4.0, 2.0]]).tolist() == [[3, 4]]
assert poolkit.__version__ == importlib.metadata.version("poolkit")
assert (importlib.resources.files("poolkit") / "py.typed").is_file()
try:
    import poolkit.torch
except ImportError as error:
    assert "poolkit[torch]" in str(error), error
else:
    raise AssertionError("PyTorch is in an environment that should be clean")
PYTHON
  echo "ok: $1"
}

git clone -q "$root" source
python3 -m venv builder
builder/bin/pip wheel -q --no-deps --wheel-dir wheels ./source
rm -rf source
check from-wheel wheels/poolkit-*-cp311-abi3-*.whl
check from-git "git+file://$root"
