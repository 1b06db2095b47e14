# Built where nvcc 12 or later is found, unless CUDA=0. Debian 12 and Ubuntu 22.04 package 11.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA ?= $(if $(NVCC),$(shell $(NVCC) --version | grep -cE 'release (1[2-9]|[2-9].)\.'),0)
# Machine code for Hopper. The driver compiles PTX for other GPUs on first use, and caches it.
CUDA_TARGETS ?= compute_90a,code=sm_90a compute_80,code=compute_80 compute_75,code=compute_75
CUDA_IMAGES := $(BUILD)/cuda
# A kernel is looked for in each module in turn, and most that a step needs are in the first.
CUDA_MODULES := $(basename $(notdir $(wildcard kernels/cuda/*.cu))) rows
CUDA_MODULES := narrow $(filter-out narrow,$(CUDA_MODULES))
FLAGS_backends/cuda/images.c := -DCUDA_IMAGES='"$(CUDA_IMAGES)"' \
	-D'CUDA_MODULES(X)=$(foreach name,$(CUDA_MODULES),X($(name)))'

ifeq ($(CUDA),1)
LIBRARY_SOURCES += $(wildcard backends/cuda/*.c)
DEFINES += -DINGOT_HAS_CUDA

vpath %.cu kernels/cuda kernels/gpu
$(call object,backends/cuda/images.c): $(CUDA_MODULES:%=$(CUDA_IMAGES)/%.fatbin)

$(CUDA_IMAGES)/%.fatbin: %.cu
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 -fatbin $(CUDA_TARGETS:%=-gencode=arch=%) $(if $(WERROR),-Werror all-warnings) \
		$(NVCCFLAGS) -MMD -MP -MF $(@:.fatbin=.d) $< -o $@

-include $(wildcard $(CUDA_IMAGES)/*.d)
endif
