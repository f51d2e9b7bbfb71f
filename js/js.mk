# The JavaScript package and page. The Makefile includes this.
.PHONY: wasm js-package js-page npm page test-wasm test-js lint-js bench-js

WASM := build/wasm
PORT ?= 8000
NPM := npm --prefix js --silent
TSC := js/node_modules/.bin/tsc

js/node_modules/.package-lock.json: js/package-lock.json
	$(require_node)
	$(NPM) ci --ignore-scripts

wasm: js/node_modules/.package-lock.json
	$(require) cmake ninja-build pkg-config python3
	@scripts/environment emscripten >/dev/null
	$(call environment,emscripten)/emcmake $(CONFIGURE) $(WASM) -S js -DCMAKE_BUILD_TYPE=Release \
	  -DPOOLKIT_TESTS=ON -DPOOLKIT_TRIALS=500 -DCMAKE_CROSSCOMPILING_EMULATOR="$$(command -v node)"
	cmake --build $(WASM) --target poolkit

js-package: wasm
	rm -rf js/dist && $(TSC) -p js
	cp $(WASM)/poolkit.wasm js/dist

npm: js-package
	rm -rf build/npm && mkdir build/npm
	cd js && npm pack --silent --pack-destination ../build/npm

js-page: wasm
	rm -rf build/page && $(TSC) -p js/page
	cp js/page/index.html js/page/style.css build/page
	cp $(WASM)/poolkit.wasm build/page/src

page: js-page
	@echo "Open http://localhost:$(PORT)/"
	python3 -m http.server --bind 127.0.0.1 --directory build/page $(PORT)

# WebAssembly has no threads here, and the pinned choices of kernels are those of x86.
test-wasm: wasm
	cmake --build $(WASM)
	$(CTEST) $(WASM) -LE 'slow|heavy' -E 'executor_alone|selection'

test-js: npm js-page
	$(require) chromium
	node --test js/test/*.test.js

lint-js: js-package
	cd js && node_modules/.bin/prettier --check --log-level warn .
	$(TSC) -p js/page --noEmit
	$(TSC) -p js/test
	cd js && node_modules/.bin/eslint --max-warnings 0 .

bench-js: js-package
	node js/bench/bench.js $(ARGS)
