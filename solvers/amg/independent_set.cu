// The kernels of independent_set.py, with a group of threads for each node.
#include "row_group.cuh"

constexpr unsigned EXCLUDED = 0, ROOT = 0xffffffffu;

// The highest key of the node and its neighbours.
__device__ inline unsigned highest(const RowGroup& group, bool is_wanted, const int* __restrict__ offsets,
                                   const int* __restrict__ columns, const unsigned* __restrict__ keys) {
    unsigned found = keys[group.row];
    const int end = is_wanted && found != ROOT ? offsets[group.row + 1] : 0;
    for (int entry = offsets[group.row] + group.lane; entry < end; entry += group.size)
        found = max(found, keys[columns[entry]]);
    return group.largest(found);
}

extern "C" __global__ void propagate_keys(RowGroups groups, const int* offsets, const int* columns,
                                          const unsigned* keys, unsigned* nearby) {
    const RowGroup group(groups, offsets);
    const unsigned found = highest(group, group.exists, offsets, columns, keys);
    if (group.is_leader()) nearby[group.row] = found;
}

extern "C" __global__ void select_roots(RowGroups groups, const int* offsets, const int* columns,
                                        const unsigned* nearby, const unsigned* keys, unsigned* out) {
    const RowGroup group(groups, offsets);
    const unsigned own = group.exists ? keys[group.row] : EXCLUDED;
    const bool is_undecided = own != EXCLUDED && own != ROOT;
    const unsigned found = highest(group, is_undecided, offsets, columns, nearby);
    if (group.is_leader() && (is_undecided || out != keys))
        out[group.row] = !is_undecided ? own : found == ROOT ? EXCLUDED : found == own ? ROOT : own;
}

// These two have a thread for each node.
extern "C" __global__ void read_states(int count, const unsigned* keys, int* states) {
    const int node = own_element();
    if (node < count) states[node] = keys[node] == ROOT ? 1 : keys[node] == EXCLUDED ? 0 : -1;
}

extern "C" __global__ void number_roots(int count, int first, const int* numbers, int* states) {
    const int node = own_element();
    if (node < count) states[node] = states[node] ? first + numbers[node] : -1;
}
