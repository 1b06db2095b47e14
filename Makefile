# `make` builds the library and the programs, and installs nothing.
# `make demo` and `make test` first install the packages that they need.

BUILD ?= build
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla $(if $(WERROR),-Werror)
# No contraction: a result must not depend on where the compiler chose to fuse a multiply and add.
INGOT_CFLAGS = -std=c11 -D_GNU_SOURCE -pthread -ffp-contract=off -fno-math-errno $(WARNINGS) \
	-Ilib -Ibackends -Ikernels -Icmd -I$(BUILD)/generated $(DEFINES)
# A program keeps only the libraries that it calls: libcurl and OpenBLAS slow every start.
LIBRARIES := -ljansson -lpcre2-8 -lutf8proc -lxxhash -linih -lz -lcurl -lopenblas
INGOT_LDLIBS = -pthread -Wl,--as-needed $(LIBRARIES) -lm -ldl

object = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

LIBRARY_SOURCES := $(wildcard lib/*/*.c lib/*/*/*.c backends/*.c backends/ref/*.c kernels/quant/*.c)
# Each program is cmd/NAME.c, or the files of cmd/NAME/.
PROGRAMS := $(filter-out common,$(basename $(notdir $(wildcard cmd/*))))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*.c))
TEST_TOOLS := $(patsubst tests/tools/%.c,$(BUILD)/tools/%,$(wildcard tests/tools/*.c))
TEST_SUPPORT := $(BUILD)/obj/support.a $(BUILD)/obj/common.a

.PHONY: all test test-programs demo clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:
.SECONDEXPANSION:

all: $(BUILD)/libingot.a $(PROGRAMS:%=$(BUILD)/bin/ingot-%)

# A fragment may add to LIBRARY_SOURCES and DEFINES, and set FLAGS_folder/ or FLAGS_folder/file.c.
flags_of = $(FLAGS_$(dir $(1))) $(FLAGS_$(1))
# Fragments ask the compiler, which `make demo` and `make test` may have yet to install.
ifneq ($(filter-out demo test,$(or $(MAKECMDGOALS),all)),)
include $(wildcard backends/*/build.mk lib/*/build.mk tests/*/build.mk lib/install.mk)
endif

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(INGOT_CFLAGS) $(call flags_of,$<) -MMD -MP -c $< -o $@

# The analyser's deep mode takes several times as long as the whole build.
ANALYSER_FLAGS := -Xclang -analyzer-config -Xclang mode=shallow,max-nodes=20000
tidy/%.c:
	@clang-tidy --quiet $*.c -- $(INGOT_CFLAGS) $(call flags_of,$*.c) $(ANALYSER_FLAGS) \
		$(if $(findstring =armv,$(call flags_of,$*.c)),--target=aarch64-linux-gnu) 2>/dev/null

# Choosing other backends changes DEFINES, which only these files read.
$(call object,$(wildcard backends/*.c)): $(BUILD)/defines
$(BUILD)/defines: FORCE
	@mkdir -p $(@D) && echo '$(DEFINES)' | cmp -s - $@ || echo '$(DEFINES)' >$@

$(BUILD)/libingot.a: $(call object,$(LIBRARY_SOURCES))
$(BUILD)/obj/common.a: $(call object,$(wildcard cmd/common/*.c))
$(BUILD)/obj/support.a: $(call object,$(wildcard tests/support/*.c))
$(BUILD)/libingot.a $(BUILD)/obj/common.a $(BUILD)/obj/support.a:
	@mkdir -p $(@D) && rm -f $@
	@$(AR) qcs $@ $^

define link
@mkdir -p $(@D)
$(CC) $(CFLAGS) $(LDFLAGS) $^ $(INGOT_LDLIBS) $(1) $(LDLIBS) -o $@
endef

$(BUILD)/bin/ingot-%: $$(call object,$$(wildcard cmd/$$*.c cmd/$$*/*.c)) $(BUILD)/obj/common.a \
		$(BUILD)/libingot.a
	$(call link)

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(TEST_SUPPORT) $(BUILD)/libingot.a
	$(call link,-lcmocka)

$(BUILD)/tools/%: $(BUILD)/obj/tests/tools/%.o $(TEST_SUPPORT) $(BUILD)/libingot.a
	$(call link,-lcmocka)

test-programs: all $(UNIT_TESTS) $(TEST_TOOLS)

test:
	@tests/install-packages build test
	@$(MAKE) -s -j$(JOBS) test-programs
	@BUILD=$(BUILD) tests/run

demo:
	@tests/install-packages build
	@$(MAKE) -s -j$(JOBS) all
	@BUILD=$(BUILD) tests/demo

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
