# Everyday commands. Each installs the packages that it lacks; plain CMake installs nothing.
.DEFAULT_GOAL := build
.NOTPARALLEL:
.PHONY: build demo test bench record lint format test-integrations test-install test-sanitized \
        test-threads test-arm test-old-x86 test-clang test-slow test-cuda gpu-check fuzz \
        coverage check check-all clean

JOBS := $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
RELEASE := build/release
SITE := $(CURDIR)/$(RELEASE)/python/site
WERROR ?= OFF
FUZZ_SECONDS ?= 10

require = @scripts/require
# Node's own packages hold npm, and conflict with Debian's.
require_node = $(if $(shell command -v npm),,$(require) nodejs npm)
environment = $$(scripts/environment $(1))/bin
BUILD_PACKAGES := cmake ninja-build libpng-dev libjpeg-dev
TEST_PACKAGES := $(BUILD_PACKAGES) pkg-config libcmocka-dev libcjson-dev locales python3-dev python3-venv
CLANG_PACKAGES := clang libclang-rt-dev libomp-dev
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cpp' '*.cu')

# Idle OpenMP threads would otherwise spin on the cores that parallel tests need.
CTEST := OMP_WAIT_POLICY=passive ctest -j$(JOBS) --output-on-failure --no-tests=error --test-dir
CONFIGURE := cmake -G Ninja --log-level=WARNING -DPOOLKIT_WERROR=$(WERROR) -B
TESTED = -DPOOLKIT_TESTS=ON -DPOOLKIT_TEST_PYTHON=$(call environment,test)/python
INSTRUMENTED = -DCMAKE_BUILD_TYPE=None -DPOOLKIT_ISAS="$(INSTRUMENTED_ISAS)" -DCMAKE_C_FLAGS="-O1 -g1"
INSTRUMENTED_ISAS := portable512;$(if $(filter x86_64,$(shell uname -m)),sse2;avx2,portable)
# For GCC's instrumented builds: on x86, GCC 12 crashes on the portable kernels at -O1.
BASE_ISA := $(if $(filter x86_64,$(shell uname -m)),sse2,portable)
HAS_PYTHON_3_11 := $(shell python3 -c 'import sys; print("ON" if sys.version_info >= (3, 11) else "OFF")')

build:
	$(require) $(BUILD_PACKAGES)
	$(CONFIGURE) $(RELEASE)
	cmake --build $(RELEASE)

# A build of its own, with tuned kernels only for pixels and for this processor. Pixels take AVX2's
# kernels on AVX-512 too.
HAS_AVX2 = $(shell $(CC) -march=native -dM -E - </dev/null | grep __AVX2__)
DEMO_ISA = $(if $(filter x86_64,$(shell uname -m)),-DPOOLKIT_ISAS=$(if $(HAS_AVX2),avx2,sse2))
demo:
	$(require) $(BUILD_PACKAGES)
	$(CONFIGURE) build/quick $(DEMO_ISA) -DPOOLKIT_TYPES="uint8;uint16"
	cmake --build build/quick --target poolkit_cli
	python3 examples/demo.py build/quick/poolkit build/demo $(if $(IMAGE),"$(IMAGE)")
	@printf '\nThis build is tuned only for pictures. `make` builds the library and $(RELEASE)/poolkit in full.\n'

.PHONY: wheel
wheel:
	$(require) cmake ninja-build
	scripts/wheel build/wheel

.PHONY: build-tests
build-tests:
	$(require) $(TEST_PACKAGES)
	@scripts/environment test >/dev/null
	$(CONFIGURE) $(RELEASE) $(TESTED) -DPOOLKIT_PYTHON=$(HAS_PYTHON_3_11) \
	  -DPython_EXECUTABLE=$(call environment,test)/python
	cmake --build $(RELEASE)
ifeq ($(HAS_PYTHON_3_11),ON)
	@rm -rf $(SITE) && mkdir $(SITE) && cp -r python/poolkit $(SITE)
	@cp $(RELEASE)/python/_core.abi3.so $(SITE)/poolkit
endif

test: build-tests
	$(CTEST) $(RELEASE) -LE slow
ifeq ($(HAS_PYTHON_3_11),ON)
	PYTHONPATH=$(SITE) $(call environment,test)/python -m pytest -q tests/python/test_*.py -m 'not slow'
else
	@echo "Skipped the Python package's tests: it needs Python 3.11."
endif

# The Python tests again, with PyTorch, Dask and ONNX installed.
test-integrations: build-tests
	PYTHONPATH=$(SITE) $(call environment,torch)/python -m pytest -q --integrations -m 'not slow'

# The PyTorch tests on the oldest supported release and on the newest CPU build.
.PHONY: test-torch-versions
test-torch-versions: build-tests
	for name in torch-oldest torch-newest; do \
	  PYTHONPATH=$(SITE) $(call environment,$$name)/python -m pytest -q --integrations -m 'not slow' tests/python/pytorch \
	    tests/python/live/test_torch_live.py --ignore tests/python/pytorch/test_torch_models.py || exit; \
	done

.PHONY: test-keras
test-keras: build-tests
	PYTHONPATH=$(SITE) $(call environment,keras)/python -m pytest -q tests/keras

.PHONY: test-litert
test-litert: build-tests
	PYTHONPATH=$(SITE):tests/python/scanning $(call environment,litert-torch)/python -m pytest -q tests/litert

test-install: build-tests
	$(require) g++ git
	tests/install/check $(RELEASE)
	tests/install/check-python

# test-install does the same with a wheel that has few kernels, since its compiler shares no cache.
.PHONY: test-wheel
test-wheel: wheel
	tests/install/check-wheel build/wheel/poolkit-*.whl

test-sanitized:
	$(require) $(TEST_PACKAGES) $(CLANG_PACKAGES)
	$(CONFIGURE) build/sanitized $(TESTED) $(INSTRUMENTED) -DCMAKE_C_COMPILER=clang -DPOOLKIT_OPENMP=OFF \
	  -DPOOLKIT_INSTRUMENT="-fsanitize=address,undefined -fno-sanitize-recover=all" -DPOOLKIT_TRIALS=2000
	cmake --build build/sanitized
	ASAN_OPTIONS=allocator_may_return_null=1 $(CTEST) build/sanitized -LE slow

test-threads:
	$(require) $(TEST_PACKAGES)
	$(CONFIGURE) build/threads $(TESTED) $(INSTRUMENTED) -DPOOLKIT_ISAS=$(BASE_ISA) -DPOOLKIT_OPENMP=OFF \
	  -DPOOLKIT_INSTRUMENT=-fsanitize=thread
	cmake --build build/threads --target engine_threads
	$(CTEST) build/threads -R engine/threads

fuzz:
	$(require) $(TEST_PACKAGES) $(CLANG_PACKAGES)
	$(CONFIGURE) build/fuzz $(TESTED) $(INSTRUMENTED) -DCMAKE_C_COMPILER=clang -DPOOLKIT_OPENMP=OFF \
	  -DPOOLKIT_ISAS=portable -DPOOLKIT_FUZZ_SECONDS=$(FUZZ_SECONDS) \
	  -DPOOLKIT_INSTRUMENT="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
	cmake --build build/fuzz --target fuzz_layer fuzz_npy fuzz_engine
	$(CTEST) build/fuzz -L fuzz

ARM_LIBRARIES := $(CURDIR)/build/arm-libraries
test-arm:
	$(require) $(TEST_PACKAGES) gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	scripts/arm-libraries $(ARM_LIBRARIES)
	PKG_CONFIG_SYSROOT_DIR=$(ARM_LIBRARIES) PKG_CONFIG_LIBDIR=$(ARM_LIBRARIES)/usr/lib/aarch64-linux-gnu/pkgconfig \
	  $(CONFIGURE) build/arm -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake -DPOOLKIT_TESTS=ON -DPOOLKIT_CLI=OFF \
	  -DPOOLKIT_ISAS=neon -DPOOLKIT_TRIALS=500
	cmake --build build/arm
	$(CTEST) build/arm -LE 'slow|heavy'

# conda-forge has the image libraries for both systems.
.PHONY: test-windows build-macos
test-windows:
	$(require) $(TEST_PACKAGES) gcc-mingw-w64-x86-64-win32 wine wine64
	CONDA_SUBDIR=win-64 scripts/environment windows
	PKG_CONFIG_LIBDIR=$(CURDIR)/tests/wasm $(CONFIGURE) build/windows $(TESTED) -DPOOLKIT_TRIALS=1000 \
	  -DCMAKE_TOOLCHAIN_FILE=cmake/windows.cmake -DCMAKE_FIND_ROOT_PATH=$$(scripts/environment windows)/Library
	cmake --build build/windows
	scripts/test-windows build/windows -j$(JOBS) -LE slow

build-macos:
	$(require) cmake ninja-build python3-venv
	CONDA_SUBDIR=osx-arm64 scripts/environment macos
	PATH=$(call environment,zig):$$PATH $(CONFIGURE) build/macos -DCMAKE_TOOLCHAIN_FILE=cmake/macos.cmake \
	  -DCMAKE_FIND_ROOT_PATH=$$(scripts/environment macos)
	cmake --build build/macos

# A processor without AVX must fall back, and meet no instruction that it lacks.
OLD_X86 := qemu-x86_64 -cpu core2duo
test-old-x86: build-tests
	$(require) qemu-user
	$(OLD_X86) $(RELEASE)/poolkit bench 'torch.MaxPool2d(2)' --input 8x32x32 | grep 'sse2 float32'
	$(OLD_X86) $(RELEASE)/tests/engine/engine_property 200

# Clang with OpenMP, and the kernels as they ship at the width of AVX-512.
test-clang:
	$(require) $(TEST_PACKAGES) $(CLANG_PACKAGES)
	$(CONFIGURE) build/clang $(TESTED) -DCMAKE_C_COMPILER=clang -DPOOLKIT_ISAS="$(INSTRUMENTED_ISAS)"
	cmake --build build/clang
	$(CTEST) build/clang -LE slow

# The CUDA back end without a GPU: built by nvcc, then run on the host under the sanitizers.
HAS_NVCC := $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m))
TOOLKIT = $$(scripts/environment cuda)
.PHONY: configure-emulated
configure-emulated:
ifdef HAS_NVCC
	$(require) $(TEST_PACKAGES) g++
	@scripts/environment cuda >/dev/null
	$(CONFIGURE) build/emulated -S tests/cuda -DCUDAToolkit_ROOT=$(TOOLKIT) -DPOOLKIT_ISAS=$(BASE_ISA) \
	  $(if $(filter ON,$(HAS_PYTHON_3_11)),-DPython_EXECUTABLE=$(call environment,test)/python)
endif

test-cuda: configure-emulated
ifdef HAS_NVCC
	WERROR=$(WERROR) CUDACXX=$(TOOLKIT)/bin/nvcc $(call environment,test)/python scripts/gpu-check build \
	  --architectures '80-real;90' --minutes 40
	tests/cuda/check-build build/gpu $(TOOLKIT)
	cmake --build build/emulated -j$(JOBS)
	$(CTEST) build/emulated
else
	@echo "Skipped the CUDA back end's tests: they need x86-64 Linux."
endif

test-slow: build-tests
	$(require_node)
	POOLKIT_SLOW_TESTS=1 $(CTEST) $(RELEASE) -R 'giant|cli_large'
	PYTHONPATH=$(SITE) $(call environment,torch)/python -m pytest -q --integrations -m slow

coverage:
	$(require) $(TEST_PACKAGES) gcovr
	$(CONFIGURE) build/coverage $(TESTED) $(INSTRUMENTED) -DPOOLKIT_ISAS=$(BASE_ISA) \
	  -DPOOLKIT_INSTRUMENT=--coverage -DPOOLKIT_TRIALS=3000
	cmake --build build/coverage
	find build/coverage -name '*.gcda' -delete
	@# cli_output limits the size of files, which the counters' own would exceed.
	OMP_NUM_THREADS=1 $(CTEST) build/coverage -LE 'slow|heavy' -E cli_output
	@# Tests with threads of their own race on the counters, and gcov then prints negative ones.
	gcovr --gcov-ignore-parse-errors --root . --filter src/ --fail-under-line 95 build/coverage/src

lint: build-tests configure-emulated
	$(require) clang-format clang-tidy libclang-rt-dev libomp-dev git
	clang-format --dry-run -Werror $(C_FILES)
	scripts/check-includes
	scripts/tidy $(RELEASE) $(if $(HAS_NVCC),build/emulated)
	$(call environment,torch)/ruff check .
	$(call environment,torch)/ruff format --check .
	$(call environment,torch)/mypy

format:
	$(require) clang-format git
	clang-format -i $(C_FILES)
	$(call environment,torch)/ruff format .

bench:
	$(require) $(BUILD_PACKAGES)
	bench/run $(ARGS)

# Installs nothing. 77 is the script's status when it has said that there is no GPU.
gpu-check:
	@scripts/gpu-check $(ARGS) || [ $$? -eq 77 ]

record:
	python3 tests/record/record.py $(ARGS)

check: test lint test-sanitized test-threads fuzz test-arm test-old-x86 test-cuda test-integrations test-install \
       lint-js test-wasm test-js

check-all: check test-torch-versions test-keras test-litert test-clang test-slow test-wheel \
           test-windows build-macos coverage

clean:
	rm -rf build

include js/js.mk
