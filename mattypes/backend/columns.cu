// The kernel of columns.py. A tile passes through shared memory, so that both sides are coalesced.
#include "scalar.cuh"

constexpr int THREADS = 256, TILE_SHIFT = 11, TILE = 1 << TILE_SHIFT, MOST_COLUMNS = 32;

struct Steps {
    long long row, column;  // Strides, in elements.
};

// A tile has 2^shift columns.
struct Cell {
    int row, column;

    // A thread's kth cell, in the order in which `steps` store them.
    __device__ Cell(int k, int shift, Steps steps) {
        const int number = k * THREADS + threadIdx.x, row_shift = TILE_SHIFT - shift;
        const bool by_rows = steps.column < steps.row;
        row = by_rows ? number >> shift : number & ((1 << row_shift) - 1);
        column = by_rows ? number & ((1 << shift) - 1) : number >> row_shift;
    }

    __device__ int in_tile(int shift) const { return column * ((TILE >> shift) + 1) + row; }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_tiles(int rows, int columns, int shift, const Scalar* __restrict__ x, Steps in_x, Scalar* __restrict__ y,
               Steps in_y) {
    __shared__ Scalar tile[TILE + MOST_COLUMNS];
    const int top = blockIdx.x * (TILE >> shift);
    x += top * in_x.row, y += top * in_y.row;
    Scalar loaded[TILE / THREADS];
#pragma unroll
    for (int k = 0; k < TILE / THREADS; ++k) {
        const Cell cell(k, shift, in_x);
        const bool exists = cell.row < rows - top && cell.column < columns;
        loaded[k] = exists ? x[cell.row * in_x.row + cell.column * in_x.column] : Scalar{};
    }
#pragma unroll
    for (int k = 0; k < TILE / THREADS; ++k) tile[Cell(k, shift, in_x).in_tile(shift)] = loaded[k];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < TILE / THREADS; ++k) {
        const Cell cell(k, shift, in_y);
        if (cell.row < rows - top && cell.column < columns)
            y[cell.row * in_y.row + cell.column * in_y.column] = tile[cell.in_tile(shift)];
    }
}
