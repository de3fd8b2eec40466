// The kernels of diagonal.py, with a group of threads for each row.
#include "row_group.cuh"

extern "C" __global__ void sum_rows(RowGroups groups, int block_size, int first_node,
                                    const int* __restrict__ offsets, const int* __restrict__ columns,
                                    const Scalar* __restrict__ values, Scalar* diagonal,
                                    double* off_diagonal_sums) {
    const RowGroup group(groups, offsets);
    const int node = group.row / block_size, r = group.row % block_size;
    const int end = group.exists ? offsets[node + 1] : 0;
    Scalar on_diagonal{};
    double sum = 0;
    for (int entry = offsets[node] + group.lane; entry < end; entry += group.size) {
        const int diagonal_at = columns[entry] == first_node + node ? r : -1;
        for (int c = 0; c < block_size; ++c) {
            const Scalar value = values[(entry * block_size + r) * block_size + c];
            if (c == diagonal_at) on_diagonal = value;
            else sum += magnitude(value);
        }
    }
    on_diagonal = group.sum(on_diagonal);
    sum = group.sum(sum);
    if (group.is_leader()) diagonal[group.row] = on_diagonal, off_diagonal_sums[group.row] = sum;
}

// With a thread for each node.
extern "C" __global__ void summarize_nodes(int count, int block_size, int is_finest, double noise, double isolated,
                                           Scalar* diagonal, const double* off_diagonal_sums, double* scale,
                                           double* node_bounds, bool* is_connected, double* factors) {
    const int node = own_element();
    if (node >= count) return;
    const double infinity = __longlong_as_double(0x7ffll << 52);
    double largest = 0, ratio = 0;
    for (int row = node * block_size; row < (node + 1) * block_size; ++row) {
        if (!is_finest && magnitude(widen(diagonal[row])) <= noise * scale[node])
            diagonal[row] = Scalar(Wide{scale[node]});
        const double size = magnitude(widen(diagonal[row])), others = off_diagonal_sums[row];
        largest = fmax(largest, size);
        ratio = fmax(ratio, size > 0 && is_finite(size + others) ? others / size : infinity);
    }
    if (is_finest) scale[node] = largest;
    node_bounds[node] = 1 + ratio;
    is_connected[node] = ratio > isolated;
    const double sign = real_part(widen(diagonal[node * block_size]));
    factors[node] = ratio > isolated && largest > 0 ? copysign(1 / sqrt(largest), sign) : 0;
}

extern "C" __global__ void invert(int size, const Scalar* diagonal, const double* sums, const double* divisor,
                                  Scalar* out) {
    const int row = own_element();
    if (row >= size) return;
    const Wide entry = widen(diagonal[row]);
    const double factor = (sums ? 1 + sums[row] / magnitude(entry) : 1) * (divisor ? *divisor : 1);
    out[row] = Scalar(Wide{1} / scaled(factor, entry));
}
