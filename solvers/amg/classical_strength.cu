// The kernel of classical_strength.py, with a group of threads for each node.
#include "row_group.cuh"

constexpr double TIE = 1.001;

extern "C" __global__ void weigh_dependencies(RowGroups groups, int block_size, int first_node,
                                              const int* __restrict__ offsets, const int* __restrict__ columns,
                                              const Scalar* values, const Scalar* __restrict__ diagonal,
                                              const bool* __restrict__ is_connected, Scalar* scalars,
                                              float* __restrict__ weights) {
    const RowGroup group(groups, offsets);
    const int node = first_node + group.row, first = offsets[group.row] + group.lane;
    const int end = group.exists ? offsets[group.row + 1] : 0;
    const auto ratio = [&](int entry, int r) {
        return widen(values[(entry * block_size + r) * block_size + r]) / widen(diagonal[group.row * block_size + r]);
    };
    int r = 0;
    double most = 0;
    for (int unknown = 0; unknown < block_size && block_size > 1; ++unknown) {
        double coupling = 0;
        for (int entry = first; entry < end; entry += group.size)
            coupling += fmax(-real_part(ratio(entry, unknown)), 0.0);
        coupling = group.sum(coupling);
        if (coupling > TIE * most) r = unknown, most = coupling;
    }
    float row_max = 0;
    for (int entry = first; entry < end; entry += group.size) {
        const int other = columns[entry];
        Wide scalar{};
        if (other == node)
            scalar = Wide{1};
        else if (is_connected[node] && is_connected[other])
            scalar = ratio(entry, r);
        if (scalars) scalars[entry] = Scalar(scalar);
        if (weights) row_max = max(row_max, weights[entry] = fmax(-real_part(scalar), 0.0));
    }
    row_max = group.largest(row_max);
    if (row_max > 0)
        for (int entry = first; entry < end; entry += group.size) weights[entry] /= row_max;
}
