// Sliced ELLPACK SpMV, y = alpha A x + beta z.
//
// With DOT, each warp also writes its part of y^H x to `dots`, which saves CG a pass over both vectors.
#include "rows.cuh"
#include "wide.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sell_spmv(int row_count, const Slice* __restrict__ slices, const int* __restrict__ tables,
              const unsigned short* __restrict__ codes, const int* __restrict__ columns,
              const Slice* __restrict__ position_slices, const int* __restrict__ position_tables,
              const unsigned short* __restrict__ position_codes, const int* __restrict__ rows,
              const Scalar* __restrict__ values, const bool* __restrict__ is_entry,
              Wide* __restrict__ dots, double alpha, const Scalar* __restrict__ x, double beta,
              const Scalar* z, Scalar* y) {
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
