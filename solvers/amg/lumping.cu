// The kernels of lumping.py, with a group of threads for each row.
#include "scalar_rows.cuh"
#include "search.cuh"

// The magnitude below which an entry of the row is small.
__device__ inline double limit_of(const Rows& A, int row, int node, double small, double in_a_row) {
    const int first = A.offsets[row], end = A.offsets[row + 1], at = find_column(A.columns, first, end, node);
    return at < 0 ? 0 : fmin(small, in_a_row / (end - first)) * magnitude(widen(A.values[at]));
}

extern "C" __global__ void count_large_entries(RowGroups groups, int first_node, double small, double in_a_row,
                                               Rows A, int* __restrict__ lengths) {
    const RowGroup group(groups, A.offsets);
    const int end = group.exists ? A.offsets[group.row + 1] : 0;
    const double limit = limit_of(A, group.row, first_node + group.row, small, in_a_row);
    int length = 0;
    for (int entry = A.offsets[group.row] + group.lane; entry < end; entry += group.size)
        length += !(magnitude(widen(A.values[entry])) < limit);
    length = group.sum(length);
    if (group.is_leader()) lengths[group.row] = length;
}

extern "C" __global__ void lump_small_entries(RowGroups groups, int first_node, double small, double in_a_row,
                                              Rows A, double growth, Rows out, int* changes) {
    RowGroup group(groups, A.offsets);
    if (group.lane >= WARP) return;  // One warp keeps a long row's entries in order.
    group.size = min(group.size, WARP);
    const int node = first_node + group.row, end = group.exists ? A.offsets[group.row + 1] : 0;
    const int out_first = out.offsets[group.row], out_end = out.offsets[group.row + 1];
    const double limit = limit_of(A, group.row, node, small, in_a_row);
    int filled = out_first, diagonal_at = -1;
    Scalar lumped{};
    for (int entry = A.offsets[group.row] + group.lane; __ballot_sync(ALL_LANES, entry < end); entry += group.size) {
        const int column = entry < end ? A.columns[entry] : -1;
        const Scalar value = column < 0 ? Scalar{} : A.values[entry];
        const double size = magnitude(widen(value));
        const bool stays = column >= 0 && (changes ? find_column(out.columns, out_first, out_end, column) >= 0
                                                   : !(size < limit));
        const int at = append(filled, stays, group.size);
        if (stays) {
            if (!changes) out.columns[at] = column;
            out.values[at] = value;
            if (column == node) diagonal_at = at;
        } else {
            lumped = lumped + value;
            if (changes && size > growth * limit) atomicAdd(changes, 1);
        }
    }
    lumped = group.sum(lumped);
    if (diagonal_at >= 0) out.values[diagonal_at] = out.values[diagonal_at] + lumped;
}
