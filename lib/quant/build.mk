# The loops here are written for the vectoriser. With contraction off, it changes no result.
FLAGS_lib/quant/ := $(if $(findstring -O2,$(CFLAGS)),-O3) -fno-trapping-math -fopenmp-simd
# clang warns of each loop that it leaves scalar, as it must under a sanitizer.
FLAGS_lib/quant/ += $(if $(findstring clang,$(shell $(CC) --version)),-Wno-pass-failed)
FLAGS_lib/quant/feedback/ := $(FLAGS_lib/quant/)
