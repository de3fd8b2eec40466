// The kernel of survey.py, with a thread for each entry, so that a long row takes no longer.
#include "search.cuh"
#include "wide.cuh"

enum Flag { NOT_FINITE, NOT_SYMMETRIC, NOT_HERMITIAN, FAR_FROM_HERMITIAN };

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
