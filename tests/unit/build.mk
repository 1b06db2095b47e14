ALLOCATORS := malloc calloc realloc reallocarray aligned_alloc strdup mmap munmap
$(BUILD)/tests/allocation_test: INGOT_LDLIBS += $(ALLOCATORS:%=-Xlinker --wrap=%)
