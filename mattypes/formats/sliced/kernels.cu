// Sliced ELLPACK SpMV, y = alpha A x + beta z.
//
// With DOT, each warp also writes its part of y^H x to `dots`, which saves CG a pass over both vectors.
#include "prefetch.cuh"
#include "rows.cuh"
#include "wide.cuh"

// How many thread blocks to look ahead, and the mean share of one in the values.
struct Lookahead {
    int blocks, value_count, values_per_block;
};

// A thread waits for its slice, then for its codes, and then for its values. With symmetric storage
// that leaves too few bytes in flight, so each block also asks for what a later block will read.
__device__ inline void prefetch_for_later_block(Lookahead ahead, int row_count, const Slice* slices,
                                                const Slice* position_slices, const Scalar* values, const Scalar* x) {
    constexpr int SLICES = THREADS / SLICE_THREADS;
    constexpr int LEAD = 256;  // In blocks: rows read x beyond the diagonal, and need their slice first.
    const unsigned block = blockIdx.x + ahead.blocks, warp = threadIdx.x / WARP;
    const int slice_count = (row_count + HEIGHT - 1) / HEIGHT;
    if (warp == 0) prefetch_piece(values, ahead.value_count, ahead.values_per_block, block);
    if (warp == 1) prefetch_piece(x, row_count * BLOCK_ROWS, SLICES * HEIGHT * BLOCK_ROWS, block + LEAD);
    if (warp == 2) prefetch_piece(slices, slice_count, SLICES, block + LEAD);
    if (warp == 3) prefetch_piece(position_slices, slice_count, SLICES, block + LEAD);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sell_spmv(int row_count, const Slice* __restrict__ slices, const int* __restrict__ tables,
              const unsigned short* __restrict__ codes, const int* __restrict__ columns,
              const Slice* __restrict__ position_slices, const int* __restrict__ position_tables,
              const unsigned short* __restrict__ position_codes, const int* __restrict__ rows,
              const Scalar* __restrict__ values, const bool* __restrict__ is_entry,
              Lookahead ahead, Wide* __restrict__ dots, double alpha, const Scalar* __restrict__ x, double beta,
              const Scalar* z, Scalar* y) {
    if constexpr (LOOKS_AHEAD) prefetch_for_later_block(ahead, row_count, slices, position_slices, values, x);
    Wide dot{};
    const auto store = [&](int row, Scalar sum) {
        const Scalar x_row = DOT ? x[row] : Scalar{};
        dot = dot + inner(store_row(row, alpha, sum, beta, z, y), x_row);
    };
    // Most slices of a rank's off-diagonal block are empty; y += A x need not touch their rows.
    multiply_rows(row_count, slices, tables, codes, columns, position_slices, position_tables, position_codes,
                  rows, values, is_entry, x, beta == 1 && z == y, store);
    if constexpr (DOT) {
        dot = warp_sum(dot);
        if (own_lane() == 0) dots[warp_number()] = dot;
    }
}
