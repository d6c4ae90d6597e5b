PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --dist worksteal
MODELS ?= ../shared/models/public
PORTS := rp2 esp32
STUBS_VERSION := 1.29.*

# Ready firmware for the emulated boards, where it lies beside the checkout.
ifneq ($(wildcard ../shared/emulators/images),)
export KERNLET_FIRMWARE ?= $(abspath ../shared/emulators/images)
endif

.PHONY: demo test test-slow lint types firmware benchmark benchmark-check costs

demo: .venv/.installed
	$(BIN)/kernlet demo

test: .venv/.installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/.installed-dev
	$(PYTEST) -m slow

lint: .venv/.installed-dev types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: .venv/.installed-dev $(PORTS:%=.venv/stubs/%)
	$(BIN)/mypy
	for port in $(PORTS); do \
	  MYPYPATH=.venv/stubs/$$port $(BIN)/mypy --config-file .ci/mypy-board.ini --custom-typeshed-dir .venv/stubs/$$port \
	    --cache-dir .mypy_cache/$$port upy tools/kernlet_tools/device/on_board/[a-z]*.py || exit; \
	done

firmware: .venv/.installed
	boards/emulators/build-firmware.sh "$$($(BIN)/python -c 'import kernlet_sim.emulator as e; print(e.firmware_folder())')"

benchmark: .venv/.installed
	$(BIN)/python -m benchmarks.speed $(MODELS) --record

benchmark-check: .venv/.installed
	$(BIN)/python -m benchmarks.speed $(MODELS) --check

costs: .venv/.installed-dev
	$(BIN)/python -m benchmarks.fit_costs $(MODELS) $(MODELS)/../exports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed

# Viper makes a pointer of any buffer, in a cast or as an argument. The stubs allow neither.
.venv/stubs/%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --target $@.new --upgrade "micropython-$*-stubs==$(STUBS_VERSION)"
	sed -i.orig 's/(cls, value: int | ReadableBuffer, \/)/(cls, value: object, \/)/' $@.new/stdlib/builtins.pyi
	sed -i.orig '/^def viper/s/-> Callable\[_Param,/-> Callable[...,/' $@.new/micropython.pyi
	mv $@.new $@
