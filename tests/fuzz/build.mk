# `make fuzz-NAME` builds tests/fuzz/NAME.c with libFuzzer, as build/fuzz/fuzz/NAME.
# `make test` links the same targets with a plain driver that replays their saved cases.

FUZZ_TARGETS := $(filter-out replay,$(basename $(notdir $(wildcard tests/fuzz/*.c))))
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
	-DINGOT_FUZZING

test-programs: $(FUZZ_TARGETS:%=$(BUILD)/replay/%)

$(BUILD)/replay/%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/obj/tests/fuzz/replay.o $(TEST_SUPPORT) \
		$(BUILD)/libingot.a
	$(call link,-lcmocka)

$(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(TEST_SUPPORT) \
		$(BUILD)/libingot.a
	$(call link,-lcmocka -fsanitize=fuzzer)

FUZZ_CC ?= clang
fuzz-%:
	$(MAKE) BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' CFLAGS='$(FUZZ_FLAGS)' CUDA=0 HIP=0 VULKAN=0 \
		$(BUILD)/fuzz/fuzz/$*
