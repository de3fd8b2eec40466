// The kernels of survey.py.
#include "search.cuh"
#include "wide.cuh"

enum Flag { NOT_FINITE, NOT_SYMMETRIC, NOT_HERMITIAN, FAR_FROM_HERMITIAN };
enum Tally { POSITIVE, NEGATIVE, ZERO, DOMINANT, HUB, ROW_SUM, SPAN, TOTAL, TALLIES };

__device__ inline int row_of(const int* __restrict__ offsets, int rows, int entry) {
    int first = 0, end = rows;
    while (end - first > 1) {
        const int middle = first + (end - first) / 2;
        if (offsets[middle] <= entry) first = middle;
        else end = middle;
    }
    return first;
}

// Most threads may raise a flag, and reading it is quicker than writing it.
__device__ inline void raise_flag(int* flags, Flag flag) {
    if (!flags[flag]) flags[flag] = 1;
}

// A thread for each entry, so that a long row takes no longer.
extern "C" __global__ void compare_mirrors(int entries, int rows, double rounding,
                                           const int* __restrict__ offsets, const int* __restrict__ columns,
                                           const Scalar* __restrict__ values, Scalar* __restrict__ diagonal,
                                           int* flags) {
    const int entry = own_element();
    if (entry >= entries) return;
    const auto value_at = [&](int row, int column) {
        const int found = find_column(columns, offsets[row], offsets[row + 1], column);
        return found < 0 ? Wide{} : widen(values[found]);
    };
    const int i = row_of(offsets, rows, entry), j = columns[entry];
    const Wide a_ij = widen(values[entry]), a_ji = i == j ? a_ij : value_at(j, i);
    if (i == j) diagonal[i] = values[entry];
    if (!is_finite(a_ij)) raise_flag(flags, NOT_FINITE);
    if (!is_zero(a_ij - a_ji)) raise_flag(flags, NOT_SYMMETRIC);
    const double difference = magnitude(a_ij - conjugate(a_ji));
    if (difference == 0) return;
    raise_flag(flags, NOT_HERMITIAN);
    if (flags[FAR_FROM_HERMITIAN] || difference <= rounding * magnitude(a_ij)) return;
    if (difference > rounding * fmin(magnitude(value_at(i, i)), magnitude(value_at(j, j))))
        raise_flag(flags, FAR_FROM_HERMITIAN);
}

// Each thread takes many rows, so that few of them add to the tallies.
extern "C" __global__ void tally_rows(int rows, double dominance, double hub_length,
                                      const int* __restrict__ offsets, const int* __restrict__ columns,
                                      const Scalar* __restrict__ diagonal, const Scalar* __restrict__ sums,
                                      double* tallies) {
    double own[TALLIES] = {};
    for (long long i = own_element(); i < rows; i += blockDim.x * gridDim.x) {
        const Wide a_ii = widen(diagonal[i]);
        own[TOTAL] += real_part(widen(sums[i]));
        own[POSITIVE] += real_part(a_ii) > 0;
        own[NEGATIVE] += real_part(a_ii) < 0;
        const int first = offsets[i], end = offsets[i + 1];
        own[HUB] += end - first > hub_length;
        if (end > first) own[SPAN] += columns[end - 1] - columns[first];
        if (is_zero(a_ii)) {
            own[ZERO] += 1;
            own[ROW_SUM] += 1;
        } else {
            const Wide ratio = widen(sums[i]) / a_ii;
            own[DOMINANT] += real_part(ratio) > dominance;
            own[ROW_SUM] += magnitude(ratio);
        }
    }
    for (int k = 0; k < TALLIES; ++k)
        if (own[k] != 0) atomicAdd(tallies + k, own[k]);
}
