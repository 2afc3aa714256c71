# The unit tests: each tests/unit/test_*.c is a cmocka program.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
support = $(call objects,$(1:%=tests/unit/support/%.c))

# With this directory in LD_LIBRARY_PATH, any program of a CUDA build has a "GPU".
FAKE_CUDA := $(BUILD)/tests/fake-cuda
TEST_SUPPORT := $(if $(NVCC),$(FAKE_CUDA)/libcuda.so.1)

ARM_CC ?= aarch64-linux-gnu-gcc
ARM_RUN ?= qemu-aarch64 -cpu max

.PHONY: test-unit test-unit-gpu test-gpu-sanitized test-arm

test-unit: $(UNIT_TESTS) $(TEST_SUPPORT)
	@status=0; for test in $(UNIT_TESTS); do echo $$test; $$test || status=1; done; exit $$status

test-unit-gpu: $(BUILD)/tests/test_gpu
	$< --real

test-gpu-sanitized: $(BUILD)/tests/test_gpu
	for tool in memcheck racecheck synccheck initcheck; do \
		compute-sanitizer --tool $$tool --error-exitcode 1 $< --real || exit; done

test-arm: $(BUILD)/tests/arm-kernels
	$(ARM_RUN) $<

# cmocka passes each test a state, and CUDA each call its flags, which few of them need.
$(BUILD)/obj/tests/unit/%.o: WARNINGS += -Wno-unused-parameter
$(call support,emulated_512): WARNINGS += -Wno-psabi
$(call support,fake_cuda fake_grid): ALL_CPPFLAGS += -fPIC $(GPU_CPPFLAGS)

$(BUILD)/tests/test_crc: $(call support,kernel_checks emulated_512)
$(BUILD)/tests/test_listener: $(call objects,fs/mount/listener.c fs/mount/core.c)
$(BUILD)/tests/test_pipeline $(BUILD)/tests/test_stream $(BUILD)/tests/test_gpu: \
		$(call support,expect)

$(FAKE_CUDA)/libcuda.so.1: $(call support,fake_cuda fake_grid)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F)

$(BUILD)/tests/arm-kernels: tests/unit/support/cross_main.c tests/unit/support/kernel_checks.c \
		crc/algorithm.c $(wildcard crc/kernel*.c crc/*.h)
	@mkdir -p $(@D)
	$(ARM_CC) -I. -D_GNU_SOURCE -std=gnu11 -O2 -static $(WARNINGS) -o $@ $(filter %.c,$^)
