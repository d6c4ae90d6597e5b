PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --dist worksteal
MODELS ?= ../shared/models/public
PORTS := rp2 esp32
STUBS_VERSION := 1.29.*
SUDO = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive
IMAGES = "$$($(BIN)/python -c 'from kernlet_sim import emulator; print(emulator.firmware_folder())')"

# The Debian packages that the emulators need and this machine lacks, each known by one of its programs.
lacks = $(if $(shell command -v $1),,$2)
MISSING = $(strip $(call lacks,qemu-xtensa,qemu-user) $(call lacks,node,nodejs) $(call lacks,npm,npm) \
  $(call lacks,gcc,gcc libc6-dev) $(call lacks,setpriv,util-linux))

# Ready firmware for the emulated boards, where it lies beside the checkout.
ifneq ($(wildcard ../shared/emulators/images),)
export KERNLET_FIRMWARE ?= $(abspath ../shared/emulators/images)
endif

.PHONY: demo test test-slow test-all builds lint types emulators firmware benchmark benchmark-check costs

demo: .venv/.installed
	$(BIN)/kernlet demo

test: builds
	$(PYTEST) -m "not slow"

test-slow: builds
	$(PYTEST) -m slow

test-all: builds
	$(PYTEST) --durations=30

# Fills the cache, since test workers that miss it together would each compile the same.
builds: .venv/.installed-dev
	$(BIN)/python -m tests.support.boards

lint: .venv/.installed-dev types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: .venv/.installed-dev $(PORTS:%=.venv/stubs/%)
	$(BIN)/mypy
	for port in $(PORTS); do \
	  MYPYPATH=.venv/stubs/$$port $(BIN)/mypy --config-file .ci/mypy-board.ini --custom-typeshed-dir .venv/stubs/$$port \
	    --cache-dir .mypy_cache/$$port upy tools/kernlet_tools/device/on_board/[a-z]*.py || exit; \
	done

# The S3's image is the last that `make firmware` builds.
emulators: .venv/.installed
	$(if $(MISSING),$(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq --no-install-recommends $(MISSING))
	test -f $(IMAGES)/xtensawin_s3.elf || $(MAKE) firmware
	$(BIN)/python -c 'from kernlet_sim import boards, emulator; [emulator.require(name) for name in boards.emulated()]'

firmware: .venv/.installed
	mkdir -p $(IMAGES)
	$(SUDO) boards/emulators/build-firmware.sh $(IMAGES)

benchmark: .venv/.installed
	$(BIN)/python -m benchmarks.speed $(MODELS) --record

benchmark-check: .venv/.installed
	$(BIN)/python -m benchmarks.speed $(MODELS) --check

costs: .venv/.installed-dev
	$(BIN)/python -m benchmarks.fit_costs $(MODELS) $(MODELS)/../exports $(MODELS)/../hard/asked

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
