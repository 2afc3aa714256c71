# The library that the crash and fault tests preload. It is never built with a sanitizer, whose
# runtime would have to be loaded ahead of it.

TEST_SUPPORT += $(BUILD)/tests/shim.so

$(BUILD)/tests/shim.so: tests/crash/shim.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) -O2 -g -shared -fPIC -o $@ $< -ldl
