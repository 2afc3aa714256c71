# Tests of what `make install` and `make deb` deliver. docs/testing.md describes each target.

FRESH_BASE := $(BUILD)/fresh.tar

.PHONY: test-install test-fresh test-fresh-deb test-fresh-readme

test-install: all man
	$(PYTEST) -m install tests/install

test-fresh: test-fresh-deb test-fresh-readme

$(FRESH_BASE): | $(filter setup,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	tests/install/fresh.sh base $@

test-fresh-deb: deb $(FRESH_BASE)
	tests/install/fresh.sh deb $(FRESH_BASE) $(BUILD)/crcfs_$(DEB_VERSION)_*.deb

test-fresh-readme: $(FRESH_BASE)
	tests/install/fresh.sh readme $(FRESH_BASE)
