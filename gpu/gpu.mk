# The GPU lane. Sets GPU_OBJECTS, and GPU_CPPFLAGS for whatever includes cuda.h.
#
#   NVCC=          build without CUDA; the default where there is no nvcc
#   CUDA_ARCHS=90  the chips that get machine code; the first also gets PTX, which later ones run
#   NVCCFLAGS=...  such as -ccbin gcc-12, where nvcc refuses the default compiler

GPU_SETTINGS_FILE := $(BUILD)/obj/gpu/settings.mk

# Install what was built, though sudo has changed PATH and dropped the user's variables.
ifneq ($(filter install,$(MAKECMDGOALS)),)
$(eval $(file <$(GPU_SETTINGS_FILE)))
endif

ifeq ($(origin NVCC),undefined)
NVCC := $(shell command -v nvcc || command -v /usr/local/cuda/bin/nvcc)
endif

ifeq ($(NVCC),)
GPU_OBJECTS := $(call objects,gpu/absent.c)
else
GPU_OBJECTS := $(call objects,gpu/device.c gpu/driver.c gpu/guest.c gpu/lane.c)
KERNEL_IMAGE := $(BUILD)/obj/gpu/kernel.fatbin

# Machine code runs on the later chips of its generation, so the first of each is enough.
ifeq ($(origin CUDA_ARCHS),undefined)
CUDA_ARCHS := $(shell $(NVCC) --list-gpu-code | sed -n 's/^sm_\([0-9]*\)$$/\1/p' | sort -n | \
	awk '$$1 >= 60 && !seen[int($$1 / 10)]++')
endif
CUDA_RELEASE := $(shell $(NVCC) --version | sed -n 's/.*release \([0-9.]*\).*/\1/p')
CUDA_INCLUDE := $(shell $(NVCC) --dryrun -E gpu/kernel.cu 2>&1 | \
	sed -n 's/^.. INCLUDES="-I\([^"]*\)".*/\1/p')
PTX_ARCH = compute_$(firstword $(CUDA_ARCHS))

GPU_CPPFLAGS = $(addprefix -isystem ,$(CUDA_INCLUDE)) -DKERNEL_IMAGE='"$(KERNEL_IMAGE)"' \
	-DKERNEL_DESCRIPTION='"CUDA $(CUDA_RELEASE) kernels for $(CUDA_ARCHS:%=sm_%) and later"'

$(GPU_OBJECTS): ALL_CPPFLAGS += $(GPU_CPPFLAGS)
$(BUILD)/obj/gpu/device.o: $(KERNEL_IMAGE)

$(KERNEL_IMAGE): gpu/kernel.cu $(addprefix gpu/,block.h warp.h part.h launch.h) $(GPU_SETTINGS_FILE)
	$(if $(CUDA_ARCHS),,$(error $(NVCC) lists no chips: set CUDA_ARCHS, or build with NVCC=))
	$(NVCC) -I. --fatbin -Wno-deprecated-gpu-targets $(if $(WERROR),-Werror all-warnings) \
		$(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
		-gencode arch=$(PTX_ARCH),code=$(PTX_ARCH) $(NVCCFLAGS) -o $@ $<
endif

# Rewritten only when it differs, so that a change of settings rebuilds the lane.
print_gpu_settings = printf '%s := %s\n' \
	$(foreach name,NVCC CUDA_RELEASE CUDA_ARCHS NVCCFLAGS,$(name) '$($(name))')
$(GPU_OBJECTS): $(GPU_SETTINGS_FILE)
$(GPU_SETTINGS_FILE): FORCE
	@mkdir -p $(@D)
	@$(print_gpu_settings) | cmp -s - $@ || $(print_gpu_settings) >$@

.PHONY: FORCE
