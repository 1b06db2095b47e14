# The loops here are written for the vectoriser. With contraction off, it changes no result.
FLAGS_lib/quant/ := $(if $(findstring -O2,$(CFLAGS)),-O3) -fno-trapping-math -fopenmp-simd
FLAGS_lib/quant/feedback/ := $(FLAGS_lib/quant/)
