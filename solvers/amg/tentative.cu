// The kernels of tentative.py.
#include "row_group.cuh"

// With a thread for each value.
extern "C" __global__ void copy_members(int count, int side, const int* __restrict__ offsets,
                                        const int* __restrict__ of_node, const Scalar* __restrict__ Q,
                                        int* __restrict__ columns, Scalar* __restrict__ values) {
    const int node = own_element() / side, k = own_element() % side;
    if (node >= count || of_node[node] < 0) return;
    if (k == 0) columns[offsets[node]] = of_node[node];
    values[offsets[node] * side + k] = Q[own_element()];
}

// With a group of threads for each aggregate. Each thread keeps to its own rows, so no barrier is needed.
extern "C" __global__ void orthonormalize(int count, int group_size, int block_size, int vectors,
                                          double tolerance, const int* __restrict__ offsets,
                                          const int* __restrict__ members, Scalar* Q, Scalar* R) {
    const RowGroup group(group_size, count);
    const int first = offsets[group.row];
    const int rows = group.exists ? (offsets[group.row + 1] - first) * block_size : 0;
    const auto for_own_rows = [&](auto visit) {
        for (int i = group.lane; i < rows; i += group.size)
            visit(Q + (members[first + i / block_size] * block_size + i % block_size) * vectors);
    };
    const auto dot_of = [&](int j, int k) {
        Wide sum{};
        for_own_rows([&](Scalar* row) { sum = sum + inner(row[j], row[k]); });
        return group.sum(sum);
    };
    Scalar* triangle = R + group.row * vectors * vectors;
    for (int k = 0; k < vectors; ++k) {
        double removed = 0;
        for (int turn = 0; turn < 2 * k; ++turn) {
            const int j = turn % k;
            const Wide dot = dot_of(j, k);
            for_own_rows([&](Scalar* row) { row[k] = row[k] - Scalar(dot) * row[j]; });
            removed += real_part(conjugate(dot) * dot);
            if (group.is_leader()) triangle[j * vectors + k] = triangle[j * vectors + k] + Scalar(dot);
        }
        const double length = root(dot_of(k, k));
        const bool is_independent = length > tolerance * sqrt(removed);
        for_own_rows([&](Scalar* row) { row[k] = scaled(is_independent ? 1 / length : 0, row[k]); });
        if (group.is_leader()) triangle[k * vectors + k] = Scalar(Wide{is_independent ? length : 0});
    }
}
