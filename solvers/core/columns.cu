// The kernel of columns.py. A tile passes through shared memory, so that both sides are coalesced.
#include "scalar.cuh"

constexpr int THREADS = 256, TILE_ROWS = 64, TILE_COLUMNS = 32;

struct Strides {
    long long row, column;
};

// Calls `visit(row, column)` for each element of a tile, in the order in which `strides` store them.
template <typename Visit>
__device__ void for_each_in_tile(int rows, int columns, Strides strides, Visit visit) {
    const bool by_rows = strides.column < strides.row;
    for (int k = threadIdx.x; k < TILE_ROWS * columns; k += THREADS) {
        const int row = by_rows ? k / columns : k % TILE_ROWS;
        if (row < rows) visit(row, by_rows ? k % columns : k / TILE_ROWS);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_tiles(int rows, int columns, const Scalar* __restrict__ x, Strides in_x, Scalar* __restrict__ y,
               Strides in_y) {
    __shared__ Scalar tile[TILE_ROWS][TILE_COLUMNS + 1];
    const int top = blockIdx.x * TILE_ROWS, height = min(rows - top, TILE_ROWS);
    for (int left = 0; left < columns; left += TILE_COLUMNS) {
        const int width = min(columns - left, TILE_COLUMNS);
        for_each_in_tile(height, width, in_x,
                         [&](int r, int c) { tile[r][c] = x[(top + r) * in_x.row + (left + c) * in_x.column]; });
        __syncthreads();
        for_each_in_tile(height, width, in_y,
                         [&](int r, int c) { y[(top + r) * in_y.row + (left + c) * in_y.column] = tile[r][c]; });
        __syncthreads();
    }
}
