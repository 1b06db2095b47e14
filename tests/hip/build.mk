# A stand-in for AMD's runtime that runs the portable kernels on the host; see runtime.c.
FLAGS_tests/hip/ := -fPIC -fno-strict-aliasing -fsanitize=bounds -fsanitize-undefined-trap-on-error
MOCK_HIP := $(BUILD)/mock-hip/libamdhip64.so.7

$(MOCK_HIP): $(call object,$(wildcard tests/hip/*.c))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-Bsymbolic $^ -lm -o $@

ifeq ($(HIP),1)
test-programs: $(MOCK_HIP)
endif
