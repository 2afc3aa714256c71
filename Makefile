# `make` builds the programs and libcrcfs into build/ and installs nothing.
# docs/install.md and docs/testing.md list the other targets.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
# Debian's python3-* packages belong to this interpreter, whichever one is first on PATH.
PYTHON ?= /usr/bin/python3

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
# Invariants and the order of locks are asserted in sanitized builds, or with ASSERTIONS=1.
ASSERTIONS ?= $(SANITIZE)
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 $(if $(ASSERTIONS),,-DNDEBUG) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(SANITIZER_FLAGS) $(CFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o,$^) $(filter %.a,$^) \
	$(LIBS) $(LDLIBS)
LIBS = -lsqlite3 -ljson-c -lxxhash -lmount -lutf8proc -lisal -lcrypto -ldl
FUSE_CFLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags fuse3))
FUSE_LIBS = $(shell $(PKG_CONFIG) --libs fuse3)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))

PROGRAMS := $(addprefix $(BUILD)/,crcfs crcfs-verify crcfs-ctl crcfs-sum)
LIBRARY_DIRS := common crc db fs/volume fs/volume/* fs/jobs fs/jobs/*
LIBRARY := $(BUILD)/obj/internal.a

.PHONY: all setup demo clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS)

include gpu/gpu.mk lib/lib.mk

all: $(SHARED_LIBRARY) $(STATIC_LIBRARY)

$(LIBRARY): $(call objects,$(LIBRARY_DIRS:%=%/*.c)) $(GPU_OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/obj/fs/mount/%.o: ALL_CPPFLAGS += $(FUSE_CFLAGS)

$(BUILD)/crcfs: $(call objects,fs/mount/*.c tools/cli.c) $(LIBRARY)
	$(LINK) $(FUSE_LIBS)

$(BUILD)/crcfs-verify: $(call objects,tools/verify/*.c tools/*.c) $(LIBRARY)
	$(LINK)

$(BUILD)/crcfs-ctl: $(call objects,tools/ctl/*.c tools/*.c) $(LIBRARY)
	$(LINK)

$(BUILD)/crcfs-sum: $(call objects,tools/sum/*.c tools/*.c) $(PUBLIC_OBJECTS) $(LIBRARY)
	$(LINK)

# In `make -j setup demo`, nothing compiles until the packages are in.
$(BUILD)/obj/%.o: %.c | $(filter setup,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -lcmocka -lz

include tools/install/install.mk tests/tests.mk

# Alone, it prepares for building and testing. Beside other goals, for those.
SETUP_FOR := $(or $(filter-out setup,$(MAKECMDGOALS)),test)
list_for = $(if $(filter $(2),$(SETUP_FOR)),$(1))
setup:
	@tools/setup.sh build $(call list_for,test,test% soak lint% bench% figures) \
		$(call list_for,bench,bench% figures) $(call list_for,lint,lint% format tidy/%) \
		$(call list_for,fuzz,fuzz%) $(call list_for,test-fresh,test-fresh%) \
		$(filter soak test-archive test-arm test-browser test-clang test-cloud test-install \
			test-recipes test-samba test-slurm,$(SETUP_FOR))

demo: all
	@BUILD=$(BUILD) tools/demo.sh

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
