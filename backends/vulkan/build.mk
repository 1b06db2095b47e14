# Built where glslc and Vulkan's headers are, unless VULKAN=0. GLSLC and VULKAN_INCLUDE name others.
GLSLC ?= glslc
VULKAN_CFLAGS := $(VULKAN_INCLUDE:%=-isystem %)
vulkan_headers_have = $(CC) $(CPPFLAGS) $(VULKAN_CFLAGS) -include vulkan/vulkan_core.h -dM -E - \
	</dev/null 2>/dev/null | grep -qw $(1)
ifndef VULKAN
VULKAN := $(shell command -v $(GLSLC) >/dev/null && \
	$(call vulkan_headers_have,VK_EXT_device_fault) && echo 1)
endif

ifeq ($(VULKAN),1)
SPIRV := $(BUILD)/generated/vulkan
# No -O: it takes five times as long, and every driver optimises for itself.
GLSLC_FLAGS := --target-env=vulkan1.2 -Werror -Ikernels

LIBRARY_SOURCES += $(wildcard backends/vulkan/*.c)
DEFINES += -DINGOT_HAS_VULKAN
FLAGS_backends/vulkan/ := $(VULKAN_CFLAGS)

# One of the lists in kernels.h, as words whose fields are joined by colons.
kernel_list = $(shell echo '$(1)(X)' | $(CC) -E -P -imacros kernels/gpu/kernels.h \
	'-DX(...)=__VA_ARGS__' - | sed 's/ *, */:/g')
field = $(word $(1),$(subst :, ,$(2)))
TYPE_ENTRIES := $(call kernel_list,WEIGHT_TYPES)
# The portable products are left out: every matrix is in our own layout.
TYPED_ENTRIES := $(call kernel_list,TYPED_ROW_KERNELS)
PORTABLE_ENTRIES := $(call kernel_list,ROW_KERNELS) $(TYPED_ENTRIES)

PORTABLE_SHADERS := $(foreach entry,$(PORTABLE_ENTRIES),$(call field,1,$(entry)))
OWN_SHADERS := $(filter-out portable,$(basename $(notdir $(wildcard kernels/vulkan/*.comp))))
PLAIN_SHADERS := $(filter-out multiply_%,$(OWN_SHADERS))
# KERNEL.TYPE. Drivers take minutes to find the one live unpacker in a module that has them all.
PRODUCT_SHADERS := $(foreach kernel,$(filter multiply_%,$(OWN_SHADERS)),\
	$(foreach entry,$(TYPE_ENTRIES),$(kernel).$(call field,1,$(entry))))
SHADERS := $(PORTABLE_SHADERS) $(PLAIN_SHADERS) $(PRODUCT_SHADERS)

compile_shader = mkdir -p $(@D) && $(GLSLC) $(GLSLC_FLAGS) -mfmt=c -MD $< -o $@

$(PLAIN_SHADERS:%=$(SPIRV)/%.words): $(SPIRV)/%.words: kernels/vulkan/%.comp
	$(compile_shader)

type_defines = $(join -DUNPACK=unpack_ -DTYPE= -DBLOCK_WEIGHTS= -DBLOCK_BYTES= -DBLOCK_MINIMUMS= \
	-DBLOCK_PAIRED=,$(wordlist 2,7,$(subst :, ,$(filter $(1:.%=%):%,$(TYPE_ENTRIES)))))
$(PRODUCT_SHADERS:%=$(SPIRV)/%.words): $(SPIRV)/%.words: kernels/vulkan/$$(basename $$*).comp
	$(compile_shader) $(call type_defines,$(suffix $*))

# GLSL cannot include a file that a macro names.
portable_field = $(call field,$(1),$(filter $*:%,$(PORTABLE_ENTRIES)))
$(PORTABLE_SHADERS:%=$(SPIRV)/%.words): $(SPIRV)/%.words: kernels/vulkan/portable.comp
	@mkdir -p $(SPIRV)/$* && echo '#include "gpu/$(call portable_field,3).h"' >$(SPIRV)/$*/kernel.h
	$(compile_shader) -I$(SPIRV)/$* -DKERNEL=$* -DARGUMENTS=$(call portable_field,2) \
		$(if $(filter $*:%,$(TYPED_ENTRIES)),-DTYPED)

$(SPIRV)/shaders.inc: $(SHADERS:%=$(SPIRV)/%.words)
	@{ printf 'static const uint32_t %s[] =\n#include "%s.words"\n;\n' \
		$(foreach name,$(SHADERS),$(subst .,_,$(name)) $(name)); \
	echo 'static const shader shaders[] = {'; \
	printf 'PLAIN(%s),\n' $(PORTABLE_SHADERS) $(PLAIN_SHADERS); \
	printf 'PRODUCT(%s, %s),\n' $(subst ., ,$(PRODUCT_SHADERS)); echo '};'; } >$@

$(call object,backends/vulkan/pipelines.c): $(SPIRV)/shaders.inc
-include $(wildcard $(SPIRV)/*.d)
# glslc has no -MP, for headers that have gone.
kernels/%.glsl: ;
kernels/%.h: ;
else
# Without the headers there is nothing to analyse.
tidy/backends/vulkan/%.c: ;
endif
