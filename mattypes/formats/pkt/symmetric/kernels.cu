// SpMV in symmetric packets, y = alpha A x + beta z. With DOT, each warp also writes its part of y^H x.
#include "rows.cuh"
#include "wide.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    symmetric_pkt_spmv(PacketArrays A, const Scalar* __restrict__ values, Wide* __restrict__ dots, double alpha,
                       const Scalar* __restrict__ x, double beta, const Scalar* z, Scalar* y) {
    Wide dot{};
    multiply_rows(A, values, x, [&](int row, Scalar sum, Scalar x_row) {
        const Scalar y_row = store_row(row, alpha, sum, beta, z, y);
        if (DOT) dot = dot + inner(y_row, x_row);
    });
    if constexpr (DOT) {
        dot = warp_sum(dot);
        if (own_lane() == 0) dots[warp_number()] = dot;
    }
}
