# libcrcfs, the engine for other programs. docs/libcrcfs.3.md is its manual.

# Raised only by a change that breaks programs which were linked before it.
SONAME := libcrcfs.so.1
SHARED_LIBRARY := $(BUILD)/$(SONAME)
STATIC_LIBRARY := $(BUILD)/libcrcfs.a
OBJCOPY ?= objcopy

PUBLIC_OBJECTS := $(call objects,lib/*.c)
ENGINE_OBJECTS := $(PUBLIC_OBJECTS) $(GPU_OBJECTS) \
	$(call objects,common/log.c common/thread.c common/util.c crc/kernel*.c \
		$(patsubst %,crc/%.c,algorithm costs offload pipeline pool queue scheduler sum xxh3))
PUBLIC_NAMES := $(shell sed -n 's/^ *\(crcfs_.*\);/\1/p' lib/exports.map)

# The programs use the same objects. A section for each function lets the libraries leave out those
# that print or abort; and symbols cannot be made local in code that is compiled at the link.
$(ENGINE_OBJECTS): ALL_CFLAGS += -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -fno-lto
$(ENGINE_OBJECTS): lib/lib.mk

# It is never unloaded, as a signal handler or the end of a thread may still be in it.
$(SHARED_LIBRARY): LIBS = -lxxhash -ldl
$(SHARED_LIBRARY): $(ENGINE_OBJECTS) lib/exports.map
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=lib/exports.map,--gc-sections,-z,nodelete
	ln -sf $(SONAME) $(BUILD)/libcrcfs.so

# One object, so that all but the public names can be local to it.
$(STATIC_LIBRARY): $(ENGINE_OBJECTS)
	$(CC) -r -nostdlib -Wl,--gc-sections $(PUBLIC_NAMES:%=-Wl,-u,%) -o $(BUILD)/obj/crcfs.o $^
	$(OBJCOPY) --wildcard --keep-global-symbol='crcfs_*' $(BUILD)/obj/crcfs.o
	$(RM) $@
	$(AR) qcs $@ $(BUILD)/obj/crcfs.o
