// The rows of A x in sliced ELLPACK, for scalar entries or for blocks.
//
// SLICE_THREADS threads read one slice in storage order, so their loads are coalesced. With one
// thread per row this is the "row" kernel. With more it is the "tiled" kernel, in which the threads
// of a row add their partial sums in shared memory.
#pragma once
#include "blocks.cuh"
#include "indices.cuh"

constexpr int THREADS_PER_ROW = SLICE_THREADS / HEIGHT;
constexpr int THREADS = SLICE_THREADS > 256 ? SLICE_THREADS : 256;

// Loads in flight per thread and resident threads per multiprocessor compete for registers. These
// values keep the most bytes in flight without spilling.
constexpr int BLOCK_WORDS = BLOCK_SIZE * (sizeof(Scalar) > 8 ? 2 : 1);
constexpr bool SMALL = BLOCK_WORDS <= 2;
constexpr int IN_FLIGHT = SMALL ? (MIRRORED ? 4 : 6) / BLOCK_WORDS : BLOCK_WORDS <= 9 ? 2 : 1;
constexpr int WANTED_THREADS = SMALL ? (MIRRORED ? 1536 : 1280) : BLOCK_WORDS <= 9 ? 768 : 0;
constexpr int RESIDENT_THREADS = __CUDA_ARCH__ == 750 && SMALL ? 1024 : WANTED_THREADS;
constexpr int RESIDENT_BLOCKS = RESIDENT_THREADS > THREADS ? RESIDENT_THREADS / THREADS : 1;

struct PlainIndices {
    static constexpr int NONE = -1;
    const int* indices;

    __device__ int load(int element) const { return load_once(indices + element); }
    __device__ int decode(int index) const { return index; }
};

struct CompressedIndices {
    static constexpr int NONE = PADDING;
    const unsigned short* codes;
    const int* table;
    int origin, lane_base;

    __device__ CompressedIndices(const unsigned short* codes, const int* table, int origin)
        : codes(codes), table(table), origin(origin),
          lane_base(SLICE_THREADS >= WARP ? origin + __ldg(table + own_lane()) : 0) {}

    // A cached load, because many slices may share these codes.
    __device__ int load(int element) const { return __ldg(codes + element); }

    // A warp that lies within one slice keeps the table in registers: lane k holds base k.
    __device__ int decode(int code) const {
        const int k = code >> OFFSET_BITS;
        return (SLICE_THREADS >= WARP ? from_lane(lane_base, k) : origin + __ldg(table + k)) +
               (code & OFFSET_MASK);
    }
};

// One thread's partial sums over a slice. With MIRRORED (symmetric storage), `positions` gives each
// block's position in `values`, and blocks below the diagonal are read transposed. Otherwise the
// blocks are stored in order, starting at `first`.
template <typename Indices, typename Value>
struct SliceReader {
    Indices columns, positions;
    int first, row, thread;
    const Value* __restrict__ values;
    const bool* __restrict__ is_entry;
    const Scalar* __restrict__ x;

    // Adds min(count, UNROLL) blocks, starting at `step`. Full bandwidth needs many loads in flight,
    // so each count gets its own straight-line code, in which no load waits for a branch.
    template <int UNROLL>
    __device__ void add(Sums& sums, int step, int count, bool in_slice = true) const {
        if constexpr (UNROLL > 0) {
            if (count < UNROLL) return add<UNROLL - 1>(sums, step, count);
            int index[UNROLL], code[UNROLL];
            Place place[UNROLL];
            Block block[UNROLL];
            Factors x_values[UNROLL];
#pragma unroll
            for (int k = 0; k < UNROLL; ++k) {
                const int element = (step + k) * SLICE_THREADS + thread;
                index[k] = in_slice ? columns.load(element) : Indices::NONE;
                if (MIRRORED) code[k] = in_slice ? positions.load(element) : Indices::NONE;
            }
#pragma unroll
            for (int k = 0; k < UNROLL; ++k)
                if (!MIRRORED) {
                    place[k] = {first + (step + k) * SLICE_THREADS * BLOCK_SIZE, false};
                    block[k] = in_slice ? load_block(values, place[k]) : Block{};
                }
#pragma unroll
            for (int k = 0; k < UNROLL; ++k) {
                const int column = columns.decode(index[k]);
                const bool is_padding = index[k] == Indices::NONE;
                if (MIRRORED) {
                    place[k] = place_of(positions.decode(code[k]), column < row);
                    block[k] = is_padding ? Block{} : load_block<true>(values, place[k]);
                }
                x_values[k] = gather(x, column, is_padding);
            }
#pragma unroll
            for (int k = 0; k < UNROLL; ++k) add_block(sums, block[k], x_values[k], place[k], is_entry);
        }
    }

    __device__ Sums partial_sums(int size) const {
        constexpr int AT_ONCE = IN_FLIGHT + (!SMALL && !MIRRORED && sizeof(Value) < sizeof(Scalar));
        Sums sums{};
        const int steps = unsigned(size) / SLICE_THREADS;
#pragma unroll 1
        for (int step = 0; step < steps; step += AT_ONCE)
            add<AT_ONCE>(sums, step, steps - step);
        if (THREADS_PER_ROW > 1 && size % SLICE_THREADS)
            add<1>(sums, steps, 1, thread < size % SLICE_THREADS);
        return sums;
    }
};

// Calls `store(row, sum)` once for each scalar row.
template <typename Value, typename Store>
__device__ __forceinline__ void multiply_rows(
    int row_count, const Slice* __restrict__ slices, const int* __restrict__ tables,
    const unsigned short* __restrict__ codes, const int* __restrict__ columns,
    const Slice* __restrict__ position_slices, const int* __restrict__ position_tables,
    const unsigned short* __restrict__ position_codes, const int* __restrict__ rows,
    const Value* __restrict__ values, const bool* __restrict__ is_entry, const Scalar* __restrict__ x,
    bool skips_empty_slices, Store store) {
    const int slice_id = blockIdx.x * (THREADS / SLICE_THREADS) + threadIdx.x / SLICE_THREADS;
    const int thread = threadIdx.x % SLICE_THREADS, first_slot = slice_id * HEIGHT;
    const bool exists = first_slot < row_count;
    Slice slice = exists ? slices[slice_id] : Slice{};
    const Slice position_slice = MIRRORED && exists ? position_slices[slice_id] : Slice{};
    if (!MIRRORED && !exists) slice.table_start = -1;
    if constexpr (SLICE_THREADS >= WARP) {
        // The shuffle shows the compiler that these fields are warp-uniform. The compiler then
        // drops its code for divergent warps, which saves a third of the registers.
        slice.size = from_lane(slice.size, 0);
        slice.table_start = from_lane(slice.table_start, 0);
    }
    // A slot is a row's index after sorting; `rows` maps it back to the user's numbering.
    const int slot = first_slot + thread % HEIGHT;
    const int row = slot < row_count && rows ? load_once(rows + slot) : slot;
    const int first = place_of(slice.start + thread).first;

    Sums sums;
    if (MIRRORED || slice.table_start >= 0) {
        const CompressedIndices indices(codes + slice.index_start, tables + slice.table_start, first_slot);
        const CompressedIndices positions =
            MIRRORED ? CompressedIndices(position_codes + position_slice.index_start,
                                         position_tables + position_slice.table_start, position_slice.start)
                     : indices;
        sums = SliceReader<CompressedIndices, Value>{indices, positions, first, row, thread, values, is_entry, x}
                   .partial_sums(slice.size);
    } else {
        const PlainIndices indices{columns + slice.index_start};
        sums = SliceReader<PlainIndices, Value>{indices, indices, first, row, thread, values, is_entry, x}
                   .partial_sums(slice.size);
    }

    const bool stores = thread < HEIGHT && slot < row_count && !(slice.size == 0 && skips_empty_slices);
#pragma unroll
    for (int r = 0; r < BLOCK_ROWS; ++r) {
        Scalar sum = sums.at[r];
        if constexpr (THREADS_PER_ROW > 1) {
            __shared__ Scalar partial[THREADS];
            if (r > 0) __syncthreads();
            partial[threadIdx.x] = sum;
            __syncthreads();
            if (stores)
                for (int k = 1; k < THREADS_PER_ROW; ++k) sum = sum + partial[threadIdx.x + k * HEIGHT];
        }
        if (stores) store(row * BLOCK_ROWS + r, sum);
    }
}
