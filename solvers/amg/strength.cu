// The kernel of strength.py, with a group of threads for each node.
#include "row_group.cuh"

constexpr double SAME_SIGN_DISCOUNT = 0.125;

extern "C" __global__ void weigh_connections(RowGroups groups, int block_size, int first_node,
                                             const int* __restrict__ offsets,
                                             const int* __restrict__ columns,
                                             const Scalar* __restrict__ values,
                                             const double* __restrict__ factors,
                                             const Scalar* __restrict__ null_vector,
                                             float* __restrict__ weights) {
    const RowGroup group(groups, offsets);
    const int node = first_node + group.row, first = offsets[group.row] + group.lane;
    const int end = group.exists ? offsets[group.row + 1] : 0;
    float row_max = 0;
    for (int entry = first; entry < end; entry += group.size) {
        const int other = columns[entry];
        double factor = factors[node] * fabs(factors[other]);
        if (null_vector && real_part(inner(null_vector[node], null_vector[other]) *
                                     scaled(factor, widen(values[entry]))) > 0)
            factor *= SAME_SIGN_DISCOUNT;
        double square = 0;
        for (int k = 0; k < block_size * block_size; ++k) {
            const Wide value = scaled(factor, widen(values[entry * block_size * block_size + k]));
            square += real_part(conjugate(value) * value);
        }
        const float weight = weights[entry] = other == node ? 0 : sqrt(square);
        row_max = max(row_max, weight);
    }
    row_max = group.largest(row_max);
    if (row_max > 0)
        for (int entry = first; entry < end; entry += group.size) weights[entry] /= row_max;
}
