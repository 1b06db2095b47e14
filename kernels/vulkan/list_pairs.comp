/* Lists the pairs of each expert. Their order varies from run to run, but no sum depends on it. */
#version 460
#define PUSHED list_arguments
#include "dialect.glsl"
#include "rows.glsl"

shared uint found;

void main() {
    if (THREAD == 0u) found = 0u;
    barrier();
    address list = row_at(a.lists, GROUP_X, a.list_stride);
    uint pairs = LOAD_UINT(a.row_count, 0u) * a.used;
    for (uint pair = THREAD; pair < pairs; pair += THREADS) {
        float expert = LOAD_FLOAT(a.routing, pair / a.used * a.routing_stride + pair % a.used);
        if (uint(expert) == GROUP_X) STORE_UINT(list, 1u + atomicAdd(found, 1u), pair);
    }
    barrier();
    if (THREAD == 0u) STORE_UINT(list, 0u, found);
}
