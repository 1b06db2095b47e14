/* The x86 intrinsics, or their emulation for tests on processors that lack them. */
#ifdef INGOT_SIMDE
#include "../tests/support/simde_x86.h"
#else
#include <immintrin.h>
#endif
