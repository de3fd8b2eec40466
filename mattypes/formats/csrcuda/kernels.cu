// Load-balanced CSR SpMV, y = alpha A x + beta z, as a segmented reduction over tiles of equal size.
//
// One warp takes a tile, and each lane takes ITEMS_PER_THREAD consecutive entries. The sign bit of a
// column index flags the last entry of a row. A segmented scan passes the partial sum of a lane's
// unfinished row on to the next lane. The warp's last partial sum is the tile's carry-out, which a
// second launch adds to y.
#include "scalar.cuh"

constexpr int NO_COLUMN = 0x7fffffff;
constexpr unsigned CACHED_HUBS = 96 * 1024 / sizeof(Scalar);

extern "C" __global__ void gather_hubs(int count, const int* __restrict__ hubs, Scalar* __restrict__ x_at_hubs,
                                       const Scalar* __restrict__ x) {
    if (own_element() < count) x_at_hubs[own_element()] = x[hubs[own_element()]];
}

// Loads past the multiprocessor's cache, which is left to the most used hubs.
template <typename T>
__device__ inline T load_from_l2(const T* address) {
    return __ldcg(address);
}

__device__ inline Complex load_from_l2(const Complex* address) {
    const double2 pair = __ldcg(reinterpret_cast<const double2*>(address));
    return {pair.x, pair.y};
}

// Loads an entry's index or value. With hubs, an index or a double takes no line of that cache from them.
template <typename T>
__device__ inline T load_entry(const T* address) {
    return load_once(address);
}

#if HUBS && __CUDA_ARCH__ >= 700 && defined(__CUDACC__)
__device__ inline int load_entry(const int* address) {
    int index;
    asm volatile("ld.global.nc.L1::no_allocate.s32 %0, [%1];" : "=r"(index) : "l"(address));
    return index;
}

__device__ inline double load_entry(const double* address) {
    double value;
    asm volatile("ld.global.nc.L1::no_allocate.f64 %0, [%1];" : "=d"(value) : "l"(address));
    return value;
}
#endif

extern "C" __global__ void __launch_bounds__(256, sizeof(Scalar) > 8 ? 3 : HUBS ? 6 : 4)
    csr_spmv(int tile_count, const int* __restrict__ first_rows, const int* __restrict__ columns,
             const Scalar* __restrict__ values, Scalar* __restrict__ carries, int column_count,
             const Scalar* __restrict__ x_at_hubs, double alpha, const Scalar* __restrict__ x, double beta,
             const Scalar* z, Scalar* y) {
    const int tile = from_lane(int(warp_number()), 0), lane = own_lane();
    if (tile >= tile_count) return;
    const int first = tile * ITEMS_PER_THREAD * WARP + lane, first_row = first_rows[tile];
    int index[ITEMS_PER_THREAD];
    Scalar product[ITEMS_PER_THREAD];
#pragma unroll
    for (int k = 0; k < ITEMS_PER_THREAD; ++k) index[k] = load_entry(columns + first + k * WARP);
#pragma unroll
    for (int k = 0; k < ITEMS_PER_THREAD; ++k) {
        const int column = index[k] & NO_COLUMN;
        const unsigned hub = column - column_count;
        Scalar factor{};  // Three predicated loads are quicker than one load from a chosen address.
        if (column < column_count) factor = HUBS ? load_from_l2(x + column) : x[column];
        if (HUBS && hub < CACHED_HUBS && column != NO_COLUMN) factor = x_at_hubs[hub];
        if (HUBS && int(hub) >= int(CACHED_HUBS) && column != NO_COLUMN) factor = load_from_l2(x_at_hubs + hub);
        product[k] = load_entry(values + first + k * WARP) * factor;
    }

    int row_ends = 0;
    Scalar carry{};
#pragma unroll
    for (int k = 0; k < ITEMS_PER_THREAD; ++k) {
        carry = index[k] < 0 ? Scalar{} : carry + product[k];
        row_ends += index[k] < 0;
    }
    // This lane's unfinished row began in the nearest lane, at or before this one, that ends a row.
    const unsigned ending_lanes = __ballot_sync(ALL_LANES, row_ends) & (ALL_LANES >> (WARP - 1 - lane));
    const int head_lane = ending_lanes ? WARP - 1 - __clz(ending_lanes) : 0;
    int row_ends_scan = row_ends;
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const Scalar other_carry = from_lane(carry, lane - distance);
        const int other_row_ends = from_lane(row_ends_scan, lane - distance);
        if (lane - distance >= head_lane) carry = other_carry + carry;
        if (lane >= distance) row_ends_scan += other_row_ends;
    }
    if (lane == WARP - 1) carries[tile] = carry;

    Scalar sum = from_lane(carry, lane - 1);
    if (lane == 0) sum = Scalar{};
    int row = first_row + row_ends_scan - row_ends;
#pragma unroll
    for (int k = 0; k < ITEMS_PER_THREAD; ++k) {
        sum = sum + product[k];
        if (index[k] < 0) {
            store_row(row++, alpha, sum, beta, z, y);
            sum = Scalar{};
        }
    }
}
