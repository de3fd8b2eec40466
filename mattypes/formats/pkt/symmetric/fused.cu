// SpMV in symmetric packets, fused with a smoother's update. With SINGLE, the values are float32.
#include "rows.cuh"
#include "update.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    symmetric_pkt_update(PacketArrays A, const void* __restrict__ values, const Scalar* __restrict__ x,
                         Update update) {
    multiply_rows(A, static_cast<const Storage<SINGLE>::Value*>(values), x,
                  [&](int row, Scalar sum, Scalar) { update.store(row, sum); });
}
