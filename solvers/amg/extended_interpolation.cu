// The kernels of extended_interpolation.py. The first two have a group of threads for each node.
#include "scalar_rows.cuh"
#include "search.cuh"

// Which of L and B have an entry of A.
struct Role {
    bool in_l = false, in_b = false, depends = false;

    Role() = default;
    __device__ Role(int node, int k, bool is_strong, const int* __restrict__ coarse_indices) {
        depends = is_strong && coarse_indices[node] < 0;
        in_b = (depends || k == node) && coarse_indices[k] >= 0;
        in_l = k == node || (depends && !in_b);
    }
};

extern "C" __global__ void measure_factors(RowGroups groups, int first_node, Rows A,
                                           const bool* __restrict__ is_strong,
                                           const int* __restrict__ coarse_indices, Scalar* __restrict__ sums,
                                           int* __restrict__ l_lengths, int* __restrict__ b_lengths) {
    const RowGroup group(groups, A.offsets);
    const int node = first_node + group.row, end = group.exists ? A.offsets[group.row + 1] : 0;
    Scalar sum{};
    int in_l = 0, in_b = 0;
    for (int entry = A.offsets[group.row] + group.lane; entry < end; entry += group.size) {
        const Role role(node, A.columns[entry], is_strong[entry], coarse_indices);
        in_l += role.in_l, in_b += role.in_b;
        if (role.in_b && role.depends) sum = sum + A.values[entry];
    }
    sum = group.sum(sum), in_l = group.sum(in_l), in_b = group.sum(in_b);
    if (group.is_leader()) sums[group.row] = sum, l_lengths[group.row] = in_l, b_lengths[group.row] = in_b;
}

extern "C" __global__ void write_factors(RowGroups groups, int first_node, Rows A,
                                         const bool* __restrict__ is_strong,
                                         const int* __restrict__ coarse_indices, int neighbours_first_node,
                                         Rows neighbours, const Scalar* __restrict__ sums,
                                         double smallest_divisor, Rows L, Rows B) {
    RowGroup group(groups, A.offsets);
    if (group.lane >= WARP) return;  // One warp keeps a long row's entries in order.
    group.size = min(group.size, WARP);
    const int node = first_node + group.row, end = group.exists ? A.offsets[group.row + 1] : 0;
    int l_end = L.offsets[group.row], b_end = B.offsets[group.row];
    Wide divisor{};
    for (int entry = A.offsets[group.row] + group.lane; __ballot_sync(ALL_LANES, entry < end); entry += group.size) {
        const int k = entry < end ? A.columns[entry] : -1;
        const Role role = k < 0 ? Role() : Role(node, k, is_strong[entry], coarse_indices);
        const int in_l = append(l_end, role.in_l, group.size), in_b = append(b_end, role.in_b, group.size);
        if (k < 0) continue;
        const Wide a_ik = widen(A.values[entry]);
        Wide factor{k == node ? 1.0 : 0.0};
        if (role.in_b) {
            B.columns[in_b] = coarse_indices[k], B.values[in_b] = Scalar(a_ik);
        } else if (role.depends && !is_zero(widen(sums[k]))) {
            const int at = find_column(neighbours.columns, neighbours.offsets[k], neighbours.offsets[k + 1],
                                       neighbours_first_node + group.row);
            Wide a_ki = at < 0 ? Wide{} : widen(neighbours.values[at]);
            if (real_part(a_ki) >= 0) a_ki = Wide{};
            factor = a_ik / (widen(sums[k]) + a_ki);
            divisor = divisor + factor * a_ki;
        } else {
            divisor = divisor + a_ik;
        }
        if (role.in_l) L.columns[in_l] = k, L.values[in_l] = Scalar(factor);
    }
    divisor = group.sum(divisor);
    __syncwarp();
    if (coarse_indices[node] >= 0) return;
    divisor = real_part(divisor) > smallest_divisor ? scaled(-1, divisor) : Wide{-1};
    for (int entry = L.offsets[group.row] + group.lane; entry < l_end; entry += group.size)
        L.values[entry] = Scalar(widen(L.values[entry]) / divisor);
}

extern "C" __global__ void truncate_rows(int count, int max_weights, double smallest, Rows P,
                                         int* __restrict__ lengths) {
    const int row = own_element();
    if (row >= count) return;
    const int first = P.offsets[row], end = P.offsets[row + 1];
    Scalar* values = P.values;
    const auto size_of = [&](int entry) { return float(magnitude(widen(values[entry]))); };
    float last_size = 0, floor = 0;
    int last = -1, length = 0;
    Wide kept{}, total{};
    for (int turn = 0; turn < max_weights; ++turn) {
        float best_size = 0;
        int best = -1;
        for (int entry = first; entry < end; ++entry) {
            const float size = size_of(entry);
            const bool comes_later = last < 0 || size < last_size || (size == last_size && entry > last);
            if (comes_later && size > best_size) best_size = size, best = entry;
        }
        if (best < 0 || best_size < floor) break;
        floor = max(floor, float(smallest * best_size));
        last_size = best_size, last = best;
        kept = kept + widen(values[best]);
    }
    for (int entry = first; entry < end; ++entry) total = total + widen(values[entry]);
    const Wide factor = is_zero(kept) ? Wide{1} : total / kept;
    for (int entry = first; entry < end; ++entry) {
        const float size = size_of(entry);
        const bool stays = last >= 0 && (size > last_size || (size == last_size && entry <= last));
        values[entry] = stays ? Scalar(factor * widen(values[entry])) : Scalar{};
        length += !is_zero(widen(values[entry]));
    }
    lengths[row] = length;
}

extern "C" __global__ void copy_nonzeros(int count, Rows source, Rows target) {
    const int row = own_element();
    if (row >= count) return;
    int at = target.offsets[row];
    for (int entry = source.offsets[row], end = source.offsets[row + 1]; entry < end; ++entry) {
        const Scalar value = source.values[entry];
        if (!is_zero(widen(value))) target.columns[at] = source.columns[entry], target.values[at++] = value;
    }
}
