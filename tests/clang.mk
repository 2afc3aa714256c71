# `make test-clang`: the other compiler, and the newest libfuse, which conda-forge has.
#
#   NEW_FUSE=DIR   a prefix that holds a libfuse3 already, such as /usr

CLANG_BUILD := build-clang
NEW_FUSE ?= $(CURDIR)/$(CLANG_BUILD)/libfuse
CLANG_TESTS ?= $(addprefix tests/mount/test_,posix.py users.py mounting.py options.py damage.py \
	polling.py coherence.py)

.PHONY: test-clang

test-clang: $(NEW_FUSE)/include/fuse3 | $(filter setup,$(MAKECMDGOALS))
	PKG_CONFIG_PATH='$(NEW_FUSE)/lib/pkgconfig' $(MAKE) test BUILD=$(CLANG_BUILD) CC=clang \
		LDFLAGS='-Wl,-rpath,$(NEW_FUSE)/lib' PYTEST_ARGS='$(CLANG_TESTS)'

$(CURDIR)/$(CLANG_BUILD)/libfuse/include/fuse3:
	@command -v micromamba >/dev/null || \
		{ echo 'test-clang: install micromamba, or set NEW_FUSE=DIR' >&2; exit 1; }
	micromamba create -y -q -p '$(NEW_FUSE)' -c conda-forge 'libfuse3>=3.18'
