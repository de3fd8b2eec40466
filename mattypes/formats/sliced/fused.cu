// Sliced ELLPACK SpMV, fused with a smoother's update. With SINGLE, the values are float32.
#include "rows.cuh"
#include "update.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sell_update(int row_count, const Slice* __restrict__ slices, const int* __restrict__ tables,
                const unsigned short* __restrict__ codes, const int* __restrict__ columns,
                const Slice* __restrict__ position_slices, const int* __restrict__ position_tables,
                const unsigned short* __restrict__ position_codes, const int* __restrict__ rows,
                const void* __restrict__ values, const bool* __restrict__ is_entry,
                const Scalar* __restrict__ x, Update update) {
    multiply_rows(row_count, slices, tables, codes, columns, position_slices, position_tables, position_codes,
                  rows, static_cast<const Storage<SINGLE>::Value*>(values), is_entry, x, false,
                  [&](int row, Scalar sum) { update.store(row, sum); });
}
