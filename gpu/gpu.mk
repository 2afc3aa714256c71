GPU_OBJECTS := $(call objects,gpu/absent.c)
