# `make test-cloud`: docs/recipes/cloud.md against MinIO. That comes from conda-forge, as does an
# AWS CLI that knows --checksum-type.
#
#   CLOUD_TOOLS=DIR   a prefix that holds bin/minio already; aws is there too, or on PATH

CLOUD_TOOLS ?= $(abspath $(BUILD))/cloud

.PHONY: test-cloud

test-cloud: all $(CLOUD_TOOLS)/bin/minio
	CRCFS_CLOUD_TOOLS='$(CLOUD_TOOLS)' $(PYTEST) -n $(PYTEST_JOBS) tests/cloud

$(abspath $(BUILD))/cloud/bin/minio:
	@command -v micromamba >/dev/null || \
		{ echo 'test-cloud: install micromamba, or set CLOUD_TOOLS=DIR' >&2; exit 1; }
	micromamba create -y -q -p '$(CLOUD_TOOLS)' -c conda-forge 'minio-server>=2025.01.20' \
		'awscli>=2.36'
