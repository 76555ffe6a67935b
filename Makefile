# The commands that a person types. CMake does the work.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory

.PHONY: all configure demo test lint format bench install package clean

all: configure
	@cmake --build $(BUILD) --parallel $(JOBS) --target product || { scripts/packages --advise build; exit 1; }

configure:
	@test -e $(BUILD)/cmake_install.cmake || cmake -S . -B $(BUILD) || { scripts/packages --advise build; exit 1; }

demo:
	@scripts/packages build
	@$(MAKE) all
	$(CC) -g -o $(BUILD)/inventory examples/inventory.c
	$(BUILD)/bin/vigil --leak-check=full --track-origins=yes $(BUILD)/inventory

# TESTS is a regular expression that picks tests by name.
test:
	@scripts/packages build test
	@$(MAKE) configure
	@cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error $(if $(TESTS),-R '$(TESTS)')

# FILES narrows either of these to some files.
lint: configure
	@scripts/lint --build $(BUILD) $(FILES)

format:
	@scripts/lint --format $(FILES)

# GROUP is a table of bench/list.toml, FLAGS go to both tools, and PEER is the Valgrind to compare with.
GROUP ?= native
PEER ?= valgrind
bench:
	@scripts/packages build bench $(if $(filter managed,$(GROUP)),bench-managed)
	@$(MAKE) all
	bench/compare $(GROUP) --vigil $(BUILD)/bin/vigil --peer '$(PEER)' --flags='$(FLAGS)'

install: all
	@cmake --install $(BUILD) --prefix '$(PREFIX)'

package:
	@scripts/packages build package
	@$(MAKE) all
	@cd $(BUILD) && cpack

clean:
	rm -rf $(BUILD)
