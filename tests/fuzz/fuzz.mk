# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS. Corpora and crashes stay in $(BUILD)/fuzz.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 20
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_TARGETS := fuzz-manifest fuzz-wire

.PHONY: fuzz $(FUZZ_TARGETS)

fuzz: $(FUZZ_TARGETS)

$(BUILD)/fuzz-%: $(BUILD)/obj/tests/fuzz/%.o $(LIBRARY)
	$(LINK) -fsanitize=fuzzer

$(FUZZ_TARGETS): fuzz-%: | fuzzers
	@mkdir -p $(FUZZ_BUILD)/corpus-$*
	$(FUZZ_BUILD)/fuzz-$* -max_total_time=$(FUZZ_SECONDS) -max_len=70000 -timeout=20 -verbosity=0 \
		-print_final_stats=1 -dict=tests/fuzz/words.dict -artifact_prefix=$(FUZZ_BUILD)/ \
		$(FUZZ_BUILD)/corpus-$* tests/fuzz/seeds

.PHONY: fuzzers
fuzzers:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=$(FUZZ_CC) NVCC= CFLAGS='-O1 -g' \
		SANITIZE=fuzzer-no-link,address,undefined $(addprefix $(FUZZ_BUILD)/,$(FUZZ_TARGETS))
