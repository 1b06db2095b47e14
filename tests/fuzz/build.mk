# `make fuzz-NAME` builds tests/fuzz/NAME.c with libFuzzer, as build/fuzz/fuzz/NAME.
# `make test` links the same targets with a plain driver that replays their saved cases.

FUZZ_TARGETS := $(filter-out replay,$(basename $(notdir $(wildcard tests/fuzz/*.c))))
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
	-DINGOT_FUZZING

test-programs: $(FUZZ_TARGETS:%=$(BUILD)/replay/%)

# What a target needs of a program, which goes before the archives.
FUZZ_SOURCES_records := $(filter-out cmd/run/main.c,$(wildcard cmd/run/*.c))
fuzz_objects = $(call object,tests/fuzz/$(1).c $(FUZZ_SOURCES_$(1)))

$(BUILD)/replay/%: $$(call fuzz_objects,$$*) $(BUILD)/obj/tests/fuzz/replay.o $(TEST_SUPPORT) \
		$(BUILD)/libingot.a
	$(call link,-lcmocka)

$(BUILD)/fuzz/%: $$(call fuzz_objects,$$*) $(TEST_SUPPORT) $(BUILD)/libingot.a
	$(call link,-lcmocka -fsanitize=fuzzer)

FUZZ_CC ?= clang
fuzz-%:
	$(MAKE) BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' CFLAGS='$(FUZZ_FLAGS)' CUDA=0 HIP=0 VULKAN=0 \
		$(BUILD)/fuzz/fuzz/$*
