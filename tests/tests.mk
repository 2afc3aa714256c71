# Tests and lint. docs/testing.md describes each target.

include tests/unit/unit.mk tests/bench/bench.mk tests/fuzz/fuzz.mk tests/crash/crash.mk
include tests/install/install.mk tests/archive/archive.mk tests/cloud/cloud.mk tests/clang.mk

# libfuse cancels its threads, which leaves their frames poisoned. AddressSanitizer would then report
# its own removal of the stack that it keeps for signals.
# gcc 12's leak check crashes if a loaded library's thread-local block lies 16 bytes into a page, as
# the CUDA driver's can. It still finds leaks without following those blocks by itself.
export ASAN_OPTIONS := use_sigaltstack=0:intercept_tls_get_addr=0:$(ASAN_OPTIONS)

# The tests spend much of their time waiting for syncs and for the daemon.
PYTEST_JOBS ?= 4
PYTEST = CRCFS_BUILD='$(abspath $(BUILD))' $(PYTHON) -B -m pytest $(PYTEST_ARGS)

source_files = $(shell find common crc db fs gpu lib tools tests -name '$(1)')
WITHOUT_CUDA := $(if $(NVCC),,gpu/device.c gpu/driver.c gpu/guest.c gpu/lane.c \
	%/fake_cuda.c %/fake_grid.c tests/bench/gpu.c tests/bench/nvcomp.c)
TIDY_TARGETS := $(patsubst %,tidy/%,$(filter-out $(WITHOUT_CUDA),$(call source_files,*.c)))

.PHONY: test test-mount test-gpu test-browser test-recipes test-samba test-slurm soak lint \
	lint-style format $(TIDY_TARGETS)

test: test-unit test-mount

test-mount: all $(TEST_SUPPORT)
	$(PYTEST) -n $(PYTEST_JOBS) \
		-m 'not (soak or install or recipes or samba or slurm or archive or cloud or browser)'

test-gpu: all test-unit-gpu
	CRCFS_TEST_ENGINE=gpu $(PYTEST) -m 'not soak' tests/mount/test_engines.py \
		tests/mount/test_sums.py tests/mount/test_damage.py tests/mount/test_scrub.py

test-browser: all
	$(PYTEST) tests/browser

test-recipes: all
	$(PYTEST) -n $(PYTEST_JOBS) tests/recipes

test-samba: all
	$(PYTEST) tests/samba

test-slurm: all
	$(PYTEST) tests/slurm

soak: all $(TEST_SUPPORT)
	$(PYTEST) -m soak -s

lint: lint-style $(TIDY_TARGETS)

lint-style: all
	clang-format --dry-run --Werror $(call source_files,*.[ch]) $(call source_files,*.cu)
	@! grep -nE '^ */\* ([^*]|\*[^/])*$$' $(call source_files,*.[ch]) || \
		{ echo 'These comments overflow: shorten each, or open it on a line of its own.' >&2; false; }
	tests/layers.sh $(BUILD)/obj
	$(PYTHON) -m flake8
	shellcheck .ci/run $(call source_files,*.sh) $(call source_files,*.bash)

$(TIDY_TARGETS): tidy/%:
	@clang-tidy --quiet $* -- $(ALL_CPPFLAGS) -UNDEBUG $(FUSE_CFLAGS) $(GPU_CPPFLAGS) \
		-std=gnu11 2>/dev/null

format:
	clang-format -i $(call source_files,*.[ch]) $(call source_files,*.cu)
