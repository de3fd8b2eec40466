// The kernel of aggregation.py, with a group of threads for each node.
#include "row_group.cuh"

extern "C" __global__ void join_aggregates(RowGroups groups, const int* __restrict__ offsets,
                                           const int* __restrict__ columns,
                                           const float* __restrict__ weights,
                                           const int* __restrict__ before, int* __restrict__ after) {
    const RowGroup group(groups, offsets);
    const int own = before[group.row], end = group.exists && own < 0 ? offsets[group.row + 1] : 0;
    // Positive floats are in the order of their bits, so a weight and an entry make one key.
    unsigned long long best = 0;
    for (int entry = offsets[group.row] + group.lane; entry < end; entry += group.size)
        if (before[columns[entry]] >= 0)
            best = max(best, 1ull * __float_as_uint(weights[entry]) << 32 | entry);
    best = group.largest(best);
    if (group.is_leader()) after[group.row] = best ? before[columns[unsigned(best)]] : own;
}
