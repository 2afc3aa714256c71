# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS. Corpora and crashes stay in $(BUILD)/fuzz.
# `make fuzz-short` is a fixed number of inputs from a fixed seed, and keeps no corpus.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 20
FUZZ_RUNS ?= 30000
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_TARGETS := fuzz-manifest fuzz-wire
FUZZ_FLAGS := -max_len=70000 -timeout=20 -verbosity=0 -print_final_stats=1 \
	-dict=tests/fuzz/words.dict -artifact_prefix=$(FUZZ_BUILD)/

.PHONY: fuzz fuzz-short $(FUZZ_TARGETS)

fuzz: $(FUZZ_TARGETS)

$(BUILD)/fuzz-%: $(BUILD)/obj/tests/fuzz/%.o $(LIBRARY)
	$(LINK) -fsanitize=fuzzer

$(FUZZ_TARGETS): fuzz-%: | fuzzers
	@mkdir -p $(FUZZ_BUILD)/corpus-$*
	$(FUZZ_BUILD)/fuzz-$* -max_total_time=$(FUZZ_SECONDS) $(FUZZ_FLAGS) \
		$(FUZZ_BUILD)/corpus-$* tests/fuzz/seeds

fuzz-short: | fuzzers
	$(RM) -r $(FUZZ_BUILD)/corpus-short && mkdir $(FUZZ_BUILD)/corpus-short
	$(FUZZ_BUILD)/fuzz-manifest -seed=1 -runs=$(FUZZ_RUNS) $(FUZZ_FLAGS) \
		$(FUZZ_BUILD)/corpus-short tests/fuzz/seeds

.PHONY: fuzzers
fuzzers: | $(filter setup,$(MAKECMDGOALS))
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=$(FUZZ_CC) NVCC= CFLAGS='-O1 -g' \
		SANITIZE=fuzzer-no-link,address,undefined $(addprefix $(FUZZ_BUILD)/,$(FUZZ_TARGETS))
