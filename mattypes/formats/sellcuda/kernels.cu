// y = alpha A x + beta z over the slices.
//
// A team of HEIGHT * THREADS_PER_ROW threads takes a slice and walks it in storage order, so its
// loads are always consecutive. With one thread per row this is the row kernel; with more it is the
// tiled one, whose threads add up their shares in shared memory.
#include "codes.cuh"
#include "scalar.cuh"

constexpr int TEAM = HEIGHT * THREADS_PER_ROW;
constexpr int BLOCK = TEAM > 256 ? TEAM : 256;

// Loads per thread and threads per multiprocessor compete for registers. This split keeps the most
// bytes in flight without spilling.
constexpr int IN_FLIGHT = sizeof(Scalar) <= 8 ? 6 : 3;
constexpr int RESIDENT_BLOCKS = (__CUDA_ARCH__ == 750 ? 1024 : 1280) / BLOCK;

struct alignas(16) Slice {
    int start, size, index_start, table_start;
};

struct PlainColumns {
    const int* columns;

    __device__ int load(int element) const { return load_once(columns + element); }
    __device__ static int padding() { return -1; }
    __device__ int column(int index) const { return index; }
};

struct CodedColumns {
    const unsigned short* codes;
    const int* table;
    int first_slot, own_run;

    __device__ CodedColumns(const unsigned short* codes, const int* table, int first_slot)
        : codes(codes), table(table), first_slot(first_slot),
          own_run(TEAM >= WARP ? first_slot + __ldg(table + threadIdx.x % WARP) : 0) {}

    // Through the cache, as many slices may share these codes.
    __device__ int load(int element) const { return __ldg(codes + element); }
    __device__ static int padding() { return PADDING; }

    // A warp that lies within one slice keeps the table in registers, a run to a lane.
    __device__ int column(int code) const {
        const int slot = code >> RUN_BITS;
        const int run = TEAM >= WARP ? __shfl_sync(ALL_LANES, own_run, slot)
                                     : first_slot + __ldg(table + slot);
        return run + (code & IN_RUN);
    }
};

// Padding holds the value 0 and gets the factor 0, so it never meets an infinite element of x.
template <typename Columns>
__device__ inline Scalar gather(const Columns& columns, int index, const Scalar* __restrict__ x) {
    const int column = columns.column(index);
    return index != Columns::padding() ? x[column] : Scalar{};
}

// Adds a thread's next `count` products, which is at most MOST. Bandwidth needs many loads in
// flight, so every count has straight code, with no load that waits for a branch.
template <int MOST, typename Columns>
__device__ inline Scalar add_products(int count, Scalar sum, const Columns& columns,
                                      const Scalar* values, int element,
                                      const Scalar* __restrict__ x) {
    if constexpr (MOST > 0) {
        if (count < MOST) return add_products<MOST - 1>(count, sum, columns, values, element, x);
        int index[MOST];
        Scalar value[MOST], factor[MOST];
#pragma unroll
        for (int k = 0; k < MOST; ++k) index[k] = columns.load(element + k * TEAM);
#pragma unroll
        for (int k = 0; k < MOST; ++k) value[k] = load_once(values + element + k * TEAM);
#pragma unroll
        for (int k = 0; k < MOST; ++k) factor[k] = gather(columns, index[k], x);
#pragma unroll
        for (int k = 0; k < MOST; ++k) sum = sum + value[k] * factor[k];
    }
    return sum;
}

// One thread's share of a slice.
template <typename Columns>
__device__ inline Scalar share_of(const Columns& columns, const Scalar* values, int size,
                                  int member, const Scalar* __restrict__ x) {
    Scalar sum{};
    int element = member;
#pragma unroll 1
    for (int left = unsigned(size) / TEAM; left > 0; left -= IN_FLIGHT) {
        sum = add_products<IN_FLIGHT>(left, sum, columns, values, element, x);
        element += IN_FLIGHT * TEAM;
    }
    if (THREADS_PER_ROW > 1 && size % TEAM) {
        element = size - size % TEAM + member;
        const int index = element < size ? columns.load(element) : Columns::padding();
        const Scalar factor = gather(columns, index, x);
        if (element < size) sum = sum + load_once(values + element) * factor;
    }
    return sum;
}

extern "C" __global__ void __launch_bounds__(BLOCK, RESIDENT_BLOCKS)
    multiply_slices(int row_count, const Slice* __restrict__ slices,
                    const int* __restrict__ tables, const unsigned short* __restrict__ codes,
                    const int* __restrict__ columns, const int* __restrict__ rows,
                    const Scalar* __restrict__ values, double alpha, const Scalar* __restrict__ x,
                    double beta, const Scalar* z, Scalar* y) {
    const int number = blockIdx.x * (BLOCK / TEAM) + threadIdx.x / TEAM;
    const int member = threadIdx.x % TEAM, first_slot = number * HEIGHT;
    Slice slice = first_slot < row_count ? slices[number] : Slice{0, 0, 0, -1};
    if constexpr (TEAM >= WARP) {
        // These are the same in every lane. Once the compiler knows, it drops its code for warps
        // that diverge, and with it a third of the registers.
        slice.size = __shfl_sync(ALL_LANES, slice.size, 0);
        slice.table_start = __shfl_sync(ALL_LANES, slice.table_start, 0);
    }
    const int slot = first_slot + member;
    const bool stores = member < HEIGHT && slot < row_count;
    const int row = stores && rows ? load_once(rows + slot) : slot;

    Scalar sum;
    if (slice.table_start >= 0) {
        const CodedColumns coded(codes + slice.index_start, tables + slice.table_start, first_slot);
        sum = share_of(coded, values + slice.start, slice.size, member, x);
    } else {
        const PlainColumns plain{columns + slice.index_start};
        sum = share_of(plain, values + slice.start, slice.size, member, x);
    }

    if constexpr (THREADS_PER_ROW > 1) {
        __shared__ Scalar shares[BLOCK];
        shares[threadIdx.x] = sum;
        __syncthreads();
        if (stores)
            for (int k = 1; k < THREADS_PER_ROW; ++k) sum = sum + shares[threadIdx.x + k * HEIGHT];
    }
    // Most slices of a rank's off-diagonal block are empty, and adding them in place moves nothing.
    const bool unchanged = slice.size == 0 && beta == 1 && z == y;
    if (stores && !unchanged) store_row(row, alpha, sum, beta, z, y);
}
