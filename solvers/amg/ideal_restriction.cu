// The kernel of ideal_restriction.py, with a group of threads for each node.
#include "row_group.cuh"

extern "C" __global__ void balance_columns(RowGroups groups, int first_node, double defect,
                                           const int* __restrict__ offsets, const int* __restrict__ columns,
                                           const Scalar* __restrict__ values, const double* __restrict__ x,
                                           const double* __restrict__ row_sums, double* __restrict__ y) {
    const RowGroup group(groups, offsets);
    const int end = group.exists ? offsets[group.row + 1] : 0;
    double total = 0;
    for (int entry = offsets[group.row] + group.lane; entry < end; entry += group.size)
        total += fmax(-real_part(widen(values[entry])), 0.0) * x[columns[entry]];
    total = group.sum(total);
    if (!group.is_leader()) return;
    if (row_sums) {
        const double own = x[first_node + group.row], sum = row_sums[group.row];
        const double ratio = total > 0 && sum > 0 ? total / sum / own : 1;
        total = fmax(ratio, 1 / ratio) > defect ? own * sqrt(ratio) : own;
    }
    y[group.row] = total;
}
