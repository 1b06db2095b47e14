ifeq ($(VULKAN),1)
test-programs: $(BUILD)/faulty-vulkan/libvulkan.so.1
$(BUILD)/faulty-vulkan/libvulkan.so.1: tests/vulkan/faulty_loader.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(INGOT_CFLAGS) $(VULKAN_CFLAGS) -fPIC -shared -Wl,-Bsymbolic $< -ldl -o $@
else
tidy/tests/vulkan/%.c: ;
endif
