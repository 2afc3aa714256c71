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

GPU_TESTS := $(BUILD)/tests/test_gpu $(BUILD)/tests/test_library_gpu

test-unit-gpu: $(GPU_TESTS)
	for test in $^; do $$test --real || exit; done

# One test makes calls that must fail, which the sanitizer would count.
test-gpu-sanitized: $(GPU_TESTS)
	for tool in memcheck racecheck synccheck initcheck; do \
		compute-sanitizer --tool $$tool --error-exitcode 1 $< --real && \
		compute-sanitizer --tool $$tool --error-exitcode 1 --report-api-errors no \
			$(lastword $^) --real || exit; done

test-arm: $(BUILD)/tests/arm-kernels
	$(ARM_RUN) $<

# cmocka passes each test a state, and CUDA each call its flags, which few of them need.
$(BUILD)/obj/tests/unit/%.o: WARNINGS += -Wno-unused-parameter
$(call support,emulated_512): WARNINGS += -Wno-psabi
$(call support,fake_cuda fake_grid): ALL_CPPFLAGS += -fPIC $(GPU_CPPFLAGS)

$(BUILD)/tests/test_catalog $(BUILD)/tests/test_clerk: $(call support,scratch)
$(BUILD)/tests/test_crc: $(call support,kernel_checks emulated_512)
$(BUILD)/tests/test_listener: $(call objects,fs/mount/listener.c fs/mount/core.c)
$(BUILD)/tests/test_listener: private LIBS += \
	-Wl,--wrap=core_give_way,--wrap=core_join,--wrap=monotonic_ns,--wrap=sleep_ms
$(BUILD)/tests/test_manner: $(call objects,fs/mount/manner.c)
$(BUILD)/tests/test_pipeline $(BUILD)/tests/test_stream $(BUILD)/tests/test_gpu: \
		$(call support,expect)
$(BUILD)/tests/test_steering: $(call objects,lib/steering.c)

# The library's tests get it as it is installed, and make its calls of these functions fail.
LIBRARY_TESTS := $(BUILD)/tests/test_library $(BUILD)/tests/test_library_gpu
FAULT_FLAGS := $(foreach name,malloc calloc reallocarray posix_memalign pthread_create \
	XXH3_createState mmap64 mincore,-Wl,--wrap=$(name))
$(LIBRARY_TESTS): $(call support,expect oracle faults) $(STATIC_LIBRARY)
$(LIBRARY_TESTS): private LIBS += $(FAULT_FLAGS)

$(FAKE_CUDA)/libcuda.so.1: $(call support,fake_cuda fake_grid)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F)

$(BUILD)/tests/arm-kernels: tests/unit/support/cross_main.c tests/unit/support/kernel_checks.c \
		crc/algorithm.c $(wildcard crc/kernel*.c crc/*.h)
	@mkdir -p $(@D)
	$(ARM_CC) -I. -D_GNU_SOURCE -std=gnu11 -O2 -static $(WARNINGS) -o $@ $(filter %.c,$^)
