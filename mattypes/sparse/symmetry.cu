// The kernel of symmetry.py, with a thread for each row.
#include "search.cuh"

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
