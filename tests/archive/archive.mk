# `make test-archive`: bags against bagit-python, which conda-forge has, and CSV against Gnumeric.
#
#   BAGIT=FILE   a bagit.py that is there already

FETCHED_BAGIT := $(abspath $(BUILD))/bagit/bin/bagit.py
BAGIT ?= $(FETCHED_BAGIT)

.PHONY: test-archive

test-archive: all $(BAGIT)
	BAGIT='$(BAGIT)' $(PYTEST) tests/archive

$(FETCHED_BAGIT):
	@command -v micromamba >/dev/null || \
		{ echo 'test-archive: install micromamba, or set BAGIT=FILE' >&2; exit 1; }
	micromamba create -y -q -p '$(abspath $(BUILD))/bagit' -c conda-forge 'bagit>=1.9'
