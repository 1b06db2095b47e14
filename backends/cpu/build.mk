# Each kernel set is compiled for its own instructions, and chosen at run time.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
KERNEL_SETS_x86_64 := avx2 avxvnni avx512 avx512vnni zen4 zen5 amx
KERNEL_SETS_aarch64 := dotprod i8mm
CPU_KERNEL_SOURCES := $(wildcard kernels/cpu/*.c) \
	$(patsubst %,kernels/cpu/%/kernels.c,generic $(KERNEL_SETS_$(MACHINE)))

LIBRARY_SOURCES += $(wildcard backends/cpu/*.c) $(CPU_KERNEL_SOURCES)
DEFINES += -DINGOT_HAS_CPU

FLAGS_kernels/cpu/avx2/ := -mavx2 -mfma -mf16c
FLAGS_kernels/cpu/avxvnni/ := $(FLAGS_kernels/cpu/avx2/) -mavxvnni
FLAGS_kernels/cpu/avx512/ := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma
FLAGS_kernels/cpu/avx512vnni/ := $(FLAGS_kernels/cpu/avx512/) -mavx512vnni
FLAGS_kernels/cpu/zen4/ := $(FLAGS_kernels/cpu/avx512vnni/) -mavx512vbmi
FLAGS_kernels/cpu/zen5/ := $(FLAGS_kernels/cpu/zen4/)
FLAGS_kernels/cpu/amx/ := $(FLAGS_kernels/cpu/avx512vnni/)
FLAGS_kernels/cpu/dotprod/ := -march=armv8.2-a+dotprod
FLAGS_kernels/cpu/i8mm/ := -march=armv8.2-a+dotprod+i8mm

# The kernels' test with no library but libc's, for .ci/cpu-cross.
$(BUILD)/kernels_test: $(call object,tests/unit/kernels_test.c $(CPU_KERNEL_SOURCES) \
		lib/base/error.c lib/quant/decode.c lib/quant/types.c)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lm -o $@
