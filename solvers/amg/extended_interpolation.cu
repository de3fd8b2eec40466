// The kernels of extended_interpolation.py. The first two have a group of threads for each node.
#include "row_group.cuh"
#include "search.cuh"

extern "C" __global__ void sum_coarse_entries(RowGroups groups, int first_node,
                                              const int* __restrict__ offsets, const int* __restrict__ columns,
                                              const Scalar* __restrict__ values,
                                              const bool* __restrict__ is_strong,
                                              const int* __restrict__ coarse_indices, Scalar* __restrict__ sums,
                                              bool* __restrict__ is_in_b) {
    const RowGroup group(groups, offsets);
    const int node = first_node + group.row, end = group.exists ? offsets[group.row + 1] : 0;
    const bool is_coarse = coarse_indices[node] >= 0;
    Scalar sum{};
    for (int entry = offsets[group.row] + group.lane; entry < end; entry += group.size) {
        const int other = columns[entry];
        const bool is_source = !is_coarse && is_strong[entry] && coarse_indices[other] >= 0;
        is_in_b[entry] = is_coarse ? other == node : is_source;
        if (is_source) sum = sum + values[entry];
    }
    sum = group.sum(sum);
    if (group.is_leader()) sums[group.row] = sum;
}

extern "C" __global__ void weigh_fine_neighbours(
    RowGroups groups, int first_node, const int* __restrict__ offsets, const int* __restrict__ columns,
    const Scalar* __restrict__ values, const bool* __restrict__ is_strong, const int* __restrict__ coarse_indices,
    int neighbours_first_node, const int* __restrict__ neighbours_offsets,
    const int* __restrict__ neighbours_columns, const Scalar* __restrict__ neighbours_values,
    const Scalar* __restrict__ sums, double smallest_divisor, Scalar* __restrict__ factors) {
    const RowGroup group(groups, offsets);
    const int node = first_node + group.row, first = offsets[group.row] + group.lane;
    const int end = group.exists ? offsets[group.row + 1] : 0;
    const bool is_coarse = coarse_indices[node] >= 0;
    Wide divisor{};
    for (int entry = first; entry < end; entry += group.size) {
        const int k = columns[entry];
        const Wide a_ik = widen(values[entry]);
        Wide factor{k == node ? 1.0 : 0.0};
        if (!is_coarse && !(is_strong[entry] && coarse_indices[k] >= 0)) {
            if (is_strong[entry] && !is_zero(widen(sums[k]))) {
                const int at = find_column(neighbours_columns, neighbours_offsets[k], neighbours_offsets[k + 1],
                                           neighbours_first_node + group.row);
                Wide a_ki = at < 0 ? Wide{} : widen(neighbours_values[at]);
                if (real_part(a_ki) >= 0) a_ki = Wide{};
                factor = a_ik / (widen(sums[k]) + a_ki);
                divisor = divisor + factor * a_ki;
            } else {
                divisor = divisor + a_ik;
            }
        }
        factors[entry] = Scalar(factor);
    }
    divisor = group.sum(divisor);
    if (is_coarse) return;
    divisor = real_part(divisor) > smallest_divisor ? scaled(-1, divisor) : Wide{-1};
    for (int entry = first; entry < end; entry += group.size)
        factors[entry] = Scalar(widen(factors[entry]) / divisor);
}

extern "C" __global__ void truncate_rows(int count, int max_weights, double smallest,
                                         const int* __restrict__ offsets, Scalar* values) {
    const int row = own_element();
    if (row >= count) return;
    const int first = offsets[row], end = offsets[row + 1];
    const auto size_of = [&](int entry) { return float(magnitude(widen(values[entry]))); };
    float last_size = 0, floor = 0;
    int last = -1;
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
    }
}
