// The kernels of symmetry.py.
#include "search.cuh"

// A thread for each entry, so that a long row takes no longer than short ones.
extern "C" __global__ void find_mirrors(int rows, int entries, const int* __restrict__ offsets,
                                        const int* __restrict__ columns, int* __restrict__ mirrors) {
    const int entry = own_element();
    if (entry >= entries) return;
    int row = 0;
    for (int end = rows; end - row > 1;) {
        const int middle = row + (end - row) / 2;
        (offsets[middle] <= entry ? row : end) = middle;
    }
    const int column = columns[entry];
    mirrors[entry] = find_column(columns, offsets[column], offsets[column + 1], row);
}

extern "C" __global__ void find_unequal_pair(int rows, int width, const int* __restrict__ offsets,
                                             const int* __restrict__ columns, const int* __restrict__ words,
                                             long long* pair) {
    const int row = own_element();
    if (row >= rows) return;
    for (int entry = offsets[row], end = offsets[row + 1]; entry < end && columns[entry] < row; ++entry) {
        const int column = columns[entry], mirror = find_column(columns, offsets[column], offsets[column + 1], row);
        for (int k = 0; k < width; ++k)
            if (words[1ll * entry * width + k] != words[1ll * mirror * width + k]) {
                *pair = 1ll * entry << 32 | mirror;
                return;
            }
    }
}
