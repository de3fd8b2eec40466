// The kernels of gram.py. The sums have a fixed order, and are in double precision.
#include "wide.cuh"

constexpr int TILE = 4;

// partial[group] = U^H V over the rows group, group + groups, ... of two row-major blocks.
// A thread holds TILE x TILE entries. They are spread out, so neighbours read neighbouring columns.
extern "C" __global__ void partial_grams(int rows, int groups, const Scalar* __restrict__ U, int u_stride,
                                         int u_width, const Scalar* __restrict__ V, int v_stride, int v_width,
                                         Wide* __restrict__ partial) {
    const int down = (u_width + TILE - 1) / TILE, across = (v_width + TILE - 1) / TILE;
    const int group = own_element() / (down * across), tile = own_element() % (down * across);
    if (group >= groups) return;
    const int top = tile / across, left = tile % across;
    int u_columns[TILE], v_columns[TILE];
#pragma unroll
    for (int i = 0; i < TILE; ++i) {
        u_columns[i] = min(top + i * down, u_width - 1);
        v_columns[i] = min(left + i * across, v_width - 1);
    }
    Wide sums[TILE][TILE] = {};
#pragma unroll 4
    for (long long row = group; row < rows; row += groups) {
        Scalar u[TILE], v[TILE];
#pragma unroll
        for (int i = 0; i < TILE; ++i) {
            u[i] = U[row * u_stride + u_columns[i]];
            v[i] = V[row * v_stride + v_columns[i]];
        }
#pragma unroll
        for (int i = 0; i < TILE; ++i)
#pragma unroll
            for (int j = 0; j < TILE; ++j) sums[i][j] = sums[i][j] + inner(u[i], v[j]);
    }
#pragma unroll
    for (int i = 0; i < TILE; ++i)
#pragma unroll
        for (int j = 0; j < TILE; ++j)
            if (top + i * down < u_width && left + j * across < v_width)
                partial[(1ll * group * u_width + top + i * down) * v_width + left + j * across] = sums[i][j];
}

// gram = the sum of the groups' matrices, with a warp for each entry.
extern "C" __global__ void add_partial_grams(int entries, int groups, const Wide* __restrict__ partial,
                                             Wide* __restrict__ gram) {
    const long long entry = warp_number();
    if (entry >= entries) return;
    Wide sum{};
#pragma unroll 8
    for (int group = own_lane(); group < groups; group += WARP) sum = sum + partial[1ll * group * entries + entry];
    sum = warp_sum(sum);
    if (own_lane() == 0) gram[entry] = sum;
}
