# Built where clang can make AMD code objects; HIP=0 leaves it out. ROCm is needed only to run.
HIP_CLANG ?= clang-19
HIP_TARGETS ?= gfx90a gfx1030 gfx1100 gfx1151
ifndef HIP
HIP_TOOLS := $(foreach tool,lld clang-offload-bundler,\
	$(wildcard $(shell $(HIP_CLANG) -print-prog-name=$(tool) 2>/dev/null)))
HIP := $(if $(word 2,$(HIP_TOOLS)),1,0)
endif

FLAGS_backends/hip/ := -DHIP_IMAGES='"$(BUILD)/obj/kernels/gpu"' -DHIP_TARGETS='"$(HIP_TARGETS)"'

ifeq ($(HIP),1)
LIBRARY_SOURCES += $(wildcard backends/hip/*.c)
DEFINES += -DINGOT_HAS_HIP

$(call object,backends/hip/backend.c): $(BUILD)/obj/kernels/gpu/rows.hsaco \
	$(BUILD)/obj/kernels/gpu/products.hsaco

$(BUILD)/obj/%.hsaco: %.cu $(wildcard kernels/gpu/*.h kernels/quant/*.h) $(BUILD)/hip-targets
	@mkdir -p $(@D)
	$(HIP_CLANG) -x hip -nogpuinc -nogpulib --cuda-device-only $(HIP_TARGETS:%=--offload-arch=%) \
		-O2 -Wall -Wextra $(if $(WERROR),-Werror) -c $< -o $@

$(BUILD)/hip-targets: FORCE
	@mkdir -p $(@D) && echo '$(HIP_TARGETS)' | cmp -s - $@ || echo '$(HIP_TARGETS)' >$@
endif
