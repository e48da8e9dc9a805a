PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Together with .ci/check-install, these use every library in pyproject.toml.
LIBRARY_TESTS := $(addprefix tests/data_gen/,text storage corpora dataset download vocabulary) \
	$(addprefix tests/app/,cluster/test_slurm.py config importing/t2t/test_shards.py runs serving translation/documents) \
	tests/system/test_export.py::test_a_tensor2tensor_vocabulary_goes_to_ctranslate2_but_not_into_a_graph
SNAPSHOT := git --git-dir=build/source.git --work-tree=. -c user.name=check -c user.email= -c commit.gpgsign=false
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: demo test test-slow lint bench flags check-wheel check-runtime check-lowest pins

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/python -m app.main --flagfile=configs/demo.flags

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m tests.benchmarks.throughput
	$(BIN)/python -m tests.benchmarks.products
	$(BIN)/python -m tests.benchmarks.small_model
	$(BIN)/python -m tests.benchmarks.race
	$(BIN)/python -m tests.benchmarks.fine_tuning

# Generates docs/flags.md from the options.
flags: $(INSTALLED)
	$(BIN)/python -m docs.flag_reference

# With this folder on the path, pip would take Lockstep for installed.
check-wheel check-runtime check-lowest: export PYTHONPATH :=

# Builds the wheel into dist/, installs it in a clean environment, and uses it from an empty folder.
# Then does the same from a git URL, with a repository of the files as they are now, and asks for each extra.
check-wheel:
	rm -rf build dist
	$(PYTHON) -m venv build/venv
	build/venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	build/venv/bin/python -m pip install --quiet --no-compile --constraint constraints.txt dist/*.whl
	.ci/check-install build/venv
	build/venv/bin/python -m pip uninstall --quiet --yes lockstep-mt
	git init --quiet --bare build/source.git
	$(SNAPSHOT) add --all
	$(SNAPSHOT) commit --quiet --message=Snapshot
	build/venv/bin/python -m pip install --quiet --constraint constraints.txt "git+file://$(CURDIR)/build/source.git"
	.ci/check-install build/venv
	PIP_CONSTRAINT="$(CURDIR)/constraints.txt" .ci/check-extras build/venv
	rm -rf build

# Installs Lockstep without TensorFlow in a clean environment, and uses an export there.
check-runtime: $(INSTALLED)
	rm -rf build launch/runtime/build
	$(PYTHON) -m venv build/venv
	build/venv/bin/python -m pip install --quiet --no-compile --constraint constraints.txt ./launch/runtime
	$(BIN)/python -m app.main export --output_dir=tests/compatibility/samples/run-3-dataset-3/run \
		--format=ctranslate2 --export_dir=build/export
	.ci/check-runtime build/venv build/export
	rm -rf build launch/runtime/build

# Installs the lowest version of each library that pyproject.toml allows, and runs commands and tests that use each one.
check-lowest:
	rm -rf build
	$(PYTHON) -m venv build/venv
	build/venv/bin/python .ci/lowest-versions > build/lowest.txt
	build/venv/bin/python -m pip install --quiet --no-compile --constraint build/lowest.txt \
		'.[argos,documents,formats,serve]' hypothesis openpyxl pytest
	.ci/check-install build/venv
	build/venv/bin/python -m pytest --quiet $(LIBRARY_TESTS)
	rm -rf build

$(INSTALLED): pyproject.toml constraints.txt
	@echo "Installing TensorFlow and the other libraries into .venv. The first time, this takes a few minutes."
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Records the versions that are installed in .venv as the pinned ones.
pins:
	$(BIN)/python -m pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools --exclude wheel \
		> constraints.txt
