// The kernels of prolongator_smoother.py, with a group of threads for each row.
#include "row_group.cuh"
#include "search.cuh"

extern "C" __global__ void form_jacobi_matrix(RowGroups groups, int block_size, int first_node,
                                              double damping, const int* __restrict__ offsets,
                                              const int* __restrict__ columns,
                                              const Scalar* __restrict__ values,
                                              const double* __restrict__ eigenvalue,
                                              const Scalar* __restrict__ diagonal,
                                              const bool* __restrict__ is_smoothed,
                                              const int* __restrict__ remaining_offsets,
                                              const int* __restrict__ remaining_columns,
                                              const Scalar* __restrict__ null_vector,
                                              Scalar* __restrict__ out) {
    const RowGroup group(groups, offsets);
    const int node = group.row / block_size, r = group.row % block_size, own = first_node + node;
    const int end = group.exists ? offsets[node + 1] : 0;
    const Scalar factor =
        is_smoothed[node] ? Scalar(Wide{-damping / *eigenvalue} / widen(diagonal[group.row])) : Scalar{};
    Scalar dropped{};
    int diagonal_at = -1;
    for (int entry = offsets[node] + group.lane; entry < end; entry += group.size) {
        const int other = columns[entry];
        int position = entry;
        if (remaining_offsets)
            position = find_column(remaining_columns, remaining_offsets[node], remaining_offsets[node + 1], other);
        if (position < 0) {
            if (null_vector && !is_zero(factor)) dropped = dropped + values[entry] * null_vector[other];
            continue;
        }
        if (other == own) diagonal_at = position;
        for (int c = 0; c < block_size; ++c)
            out[(position * block_size + r) * block_size + c] =
                factor * values[(entry * block_size + r) * block_size + c];
    }
    dropped = group.sum(dropped);
    if (diagonal_at < 0) return;
    const bool lumps = !is_zero(dropped) && !is_zero(null_vector[own]);
    Scalar& entry = out[(diagonal_at * block_size + r) * block_size + r];
    entry = entry + (Scalar{1} + (lumps ? factor * dropped / null_vector[own] : Scalar{}));
}

extern "C" __global__ void mark_remaining(RowGroups groups, int first_node, long long longest, int filters,
                                          const int* __restrict__ offsets, const int* __restrict__ columns,
                                          const bool* __restrict__ is_strong, bool* __restrict__ is_smoothed,
                                          bool* __restrict__ stays, bool* __restrict__ drops) {
    const RowGroup group(groups, offsets);
    const int first = offsets[group.row], end = group.exists ? offsets[group.row + 1] : 0;
    const bool is_short = end - first <= longest;
    int dropped = 0;
    for (int entry = first + group.lane; entry < end; entry += group.size) {
        stays[entry] = (is_short && (is_strong[entry] || !filters)) || columns[entry] == first_node + group.row;
        dropped += !stays[entry];
    }
    dropped = group.sum(dropped);
    if (group.is_leader()) is_smoothed[group.row] = is_short, drops[group.row] = dropped;
}
