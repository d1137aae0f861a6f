# make run            serve the demo; ARGS adds flags, as in ARGS="--port 9000"
# make test           run the tests on all cores; ARGS goes to pytest, and ARGS=--slow adds the slow suites
# make test-extras    install every extra, PyTorch included, and run their tests; needs npm
# make test-versions  run the tests with the lowest and the newest dependencies; VERSIONS="3.11-lowest 3.14-newest"
# make test-image     build the container image, start it, and search; needs docker, podman or buildah
# make test-arm       check the wheel on an emulated Raspberry Pi 5; ARGS="--precisions int8 --cases query"
# make lint           check style, types and import rules; needs npm
# make docs           write the command and route references in docs/ from the code
# make bench          measure embedding beside the peers; ARGS="--data FOLDER", and see docs/peers.md
# make reference      remake the reference vectors with sentence-transformers
#
# PYTHON names the interpreter that a new environment is built from.

VENV := .venv
EXTRAS := .venv-extras
PEERS := .venv-peers
BIN := $(VENV)/bin
PYTHONS := $(if $(PYTHON),"$(PYTHON)",python3 python3.13 python3.12 python3.11 python3.14 python)
COMPILED := hatch_build.py index/hnsw/inner_product.cpp app/models/embedder/kernels/compiler.py $(wildcard app/models/embedder/kernels/c/*)
INSTALL := -m pip install --disable-pip-version-check
# The tests start many processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-extras test-versions test-image test-arm lint docs bench reference
# Two installs into one environment must not overlap.
.NOTPARALLEL:

run: $(VENV)/.installed
	$(BIN)/crossfind serve --demo $(ARGS)

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n auto --dist loadfile $(ARGS)

test-extras: $(EXTRAS)/.installed
	NPM_PREFIX=$(CURDIR)/$(EXTRAS) $(EXTRAS)/bin/python -m pytest tests/extras $(ARGS)

test-versions:
	.ci/check-versions $(ARGS)

test-image:
	python3 .ci/check_image.py $(ARGS)

test-arm:
	.ci/check-arm $(ARGS)

lint: $(VENV)/.installed-lint $(VENV)/.eslint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	NODE_PATH=$(CURDIR)/$(VENV)/node_modules $(VENV)/node_modules/.bin/eslint .

docs: $(VENV)/.installed-test
	$(BIN)/python -m docs.make_reference

bench: $(VENV)/.installed $(PEERS)/.installed
	$(BIN)/python -m bench.embedding --peers-python $(PEERS)/bin/python $(ARGS)

reference: $(PEERS)/.installed
	$(PEERS)/bin/python assets/reference/make_reference.py

# A stamp is written only after its step succeeds, so a later run skips the step and needs no network.
$(VENV)/.installed: pyproject.toml constraints.txt $(COMPILED) | $(VENV)/.created
	$(BIN)/python $(INSTALL) -c constraints.txt -e .
	@touch $@

# An extra brings the base install with it. Its modules are compiled when they are first imported, as most never are.
$(VENV)/.installed-%: pyproject.toml constraints.txt $(COMPILED) | $(VENV)/.created
	$(BIN)/python $(INSTALL) -q --no-compile -c constraints.txt -e ".[$*]"
	@touch $@ $(VENV)/.installed

$(VENV)/.eslint: | $(VENV)/.created
	npm install --silent --no-save --prefix $(VENV) eslint@9.39.1 @eslint/js@9.39.1 globals@16.5.0
	@touch $@

$(EXTRAS)/.installed: pyproject.toml constraints.txt $(COMPILED) | $(EXTRAS)/.created
	$(EXTRAS)/bin/python $(INSTALL) -q --no-compile -c constraints.txt -e ".[grpc,ray,transformers,clients]" pytest
	npm install --silent --no-save --prefix $(EXTRAS) openai@6.49.0
	@touch $@

$(PEERS)/.installed: bench/peers.txt | $(PEERS)/.created
	$(PEERS)/bin/python $(INSTALL) -r bench/peers.txt
	@touch $@

$(VENV)/.created $(EXTRAS)/.created $(PEERS)/.created:
	@if $(@D)/bin/python -c 'import pip' 2>/dev/null; then exit 0; fi; \
	for python in $(PYTHONS); do \
	    "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || continue; \
	    "$$python" -c "$$CHECK_VENV" || exit 1; \
	    echo "$$python -m venv $(@D)"; \
	    exec "$$python" -m venv $(@D); \
	done; \
	echo 'Python 3.11 or newer is missing (tried $(PYTHONS)). Install it, or name it: make PYTHON=/path/to/python3.11' >&2; \
	exit 1
	@touch $@

define CHECK_VENV
import sys
try:
    import ensurepip, venv
except ImportError:
    sys.exit("Python's venv module is missing. Install it (Debian, Ubuntu: sudo apt install python3.%d-venv)."
             % sys.version_info.minor)
endef

export CHECK_VENV
