// Sliced ELLPACK SpMM with an update. With SINGLE, the values are float32.
//
// A crew of threads takes a tile of rows, ROWS for each thread. It decodes CHUNK entries of each row
// into shared memory, with coalesced loads, and then the lanes of a row all read them from there.
// A CREW is a warp or the whole block. With a CREW of 0, each thread decodes its own entries.
// With SUMS, each warp also writes its `terms` of the columns' inner products.
//
// Element e of a slice belongs to its row e % HEIGHT, however many threads share that row in an SpMV.
#include "blocks.cuh"
#include "columns.cuh"
#include "indices.cuh"

constexpr int THREADS = 256, ROWS_AT_ONCE = WARP / LANES;
using Value = Storage<SINGLE>::Value;

// The indices of one slice. Padding gives -1.
struct IndexReader {
    const unsigned short* __restrict__ codes;
    const int* __restrict__ plain;
    const int* __restrict__ table;
    int origin;

    __device__ IndexReader(const SliceIndices& all, const Slice& slice, int origin)
        : codes(all.codes + slice.index_start), plain(all.columns + slice.index_start),
          table(!MIRRORED && slice.table_start < 0 ? nullptr : all.tables + slice.table_start), origin(origin) {}

    __device__ int load(int element, bool exists) const {
        if (!MIRRORED && !table) return exists ? __ldg(plain + element) : -1;
        return exists ? __ldg(codes + element) : PADDING;
    }

    __device__ int decode(int code) const {
        if (!MIRRORED && !table) return code;
        const int index = origin + __ldg(table + (code >> OFFSET_BITS)) + (code & OFFSET_MASK);
        return code == PADDING ? -1 : index;
    }
};

struct alignas(16) Entry {
    Block block;
    int column, position;
};

struct Matrix {
    int row_count;
    SliceIndices indices, mirrored;
    const int* __restrict__ rows;
    const Value* __restrict__ values;

    // -1 past the end.
    __device__ int row_in(int slot) const { return slot >= row_count ? -1 : rows ? __ldg(rows + slot) : slot; }

    // Calls `take(k, entry)` for COUNT entries of a slot, `stride` apart. Returns the length of its slice.
    template <int COUNT, typename Take>
    __device__ int read(const Pass& pass, int slot, int first, int stride, Take take) const {
        const int row = row_in(slot), number = slot < row_count ? unsigned(slot) / HEIGHT : 0;
        const Slice slice = indices.slices[number], position_slice = MIRRORED ? mirrored.slices[number] : slice;
        const IndexReader columns(indices, slice, number * HEIGHT);
        const IndexReader positions(mirrored, position_slice, position_slice.start);
        const int length = slot < row_count ? unsigned(slice.size) / HEIGHT : 0;
        Entry entries[COUNT];
#pragma unroll
        for (int k = 0; k < COUNT; ++k) {
            const int element = (first + k * stride) * HEIGHT + (slot & (HEIGHT - 1));
            const bool exists = first + k * stride < length;
            entries[k].column = columns.load(element, exists);
            entries[k].position = MIRRORED ? positions.load(element, exists) : exists ? slice.start + element : -1;
        }
#pragma unroll
        for (int k = 0; k < COUNT; ++k) {
            Entry& entry = entries[k];
            entry.column = columns.decode(entry.column);
            if (MIRRORED) entry.position = positions.decode(entry.position);
            const Place place = place_of(entry.position, MIRRORED && entry.column < row);
            entry.block = entry.position < 0 ? Block{} : load_block<MIRRORED || CREW != THREADS>(values, place);
#pragma unroll
            for (int c = 0; SCALES_X && c < BLOCK_COLUMNS; ++c) {
                const Scalar scale = pass.scale_of_x(entry.column * BLOCK_COLUMNS + c);
#pragma unroll
                for (int r = 0; r < BLOCK_ROWS; ++r) entry.block.at[r][c] = entry.block.at[r][c] * scale;
            }
        }
#pragma unroll
        for (int k = 0; k < COUNT; ++k) take(k, entries[k]);
        return length;
    }
};

// One thread's sums.
struct Rows {
    int row[ROWS];
    Sums sums[ROWS][COLUMNS_PER_THREAD];

    // Adds `entry_at(e, r)` to row r, for IN_FLIGHT values of e.
    template <typename EntryAt>
    __device__ void add(const Pass& pass, const bool* __restrict__ is_entry, EntryAt entry_at) {
        Part parts[IN_FLIGHT][ROWS][BLOCK_COLUMNS];
#pragma unroll
        for (int e = 0; e < IN_FLIGHT; ++e)
#pragma unroll
            for (int r = 0; r < ROWS; ++r)
#pragma unroll
                for (int c = 0; c < BLOCK_COLUMNS; ++c)
                    parts[e][r][c] = pass.of_unscaled_x(entry_at(e, r).column * BLOCK_COLUMNS + c);
#pragma unroll
        for (int e = 0; e < IN_FLIGHT; ++e)
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                const Entry entry = entry_at(e, r);
                const Place place = place_of(entry.position, MIRRORED && entry.column < row[r]);
#pragma unroll
                for (int j = 0; j < COLUMNS_PER_THREAD; ++j) {
                    Factors factors;
#pragma unroll
                    for (int c = 0; c < BLOCK_COLUMNS; ++c) factors.at[c] = parts[e][r][c].at[j];
                    add_block(sums[r][j], entry.block, factors, place, is_entry);
                }
            }
    }

    __device__ void store(const Pass& pass, Wide* of_warps) const {
        Terms terms{};
#pragma unroll
        for (int i = 0; i < BLOCK_ROWS; ++i) {
            Part parts[ROWS];
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
#pragma unroll
                for (int j = 0; j < COLUMNS_PER_THREAD; ++j) parts[r].at[j] = sums[r][j].at[i];
                pass.finish(row[r] * BLOCK_ROWS + i, parts[r], SUMS ? &terms : nullptr);
            }
#pragma unroll
            for (int r = 0; r < ROWS; ++r) pass.store(row[r] * BLOCK_ROWS + i, parts[r]);
        }
        if (SUMS) pass.store(terms, of_warps);
    }
};

__device__ inline bool any_in_crew(bool vote) {
    if (CREW == THREADS) return __syncthreads_or(vote);
    __syncwarp();
    return __ballot_sync(ALL_LANES, vote);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sell_spmm(int row_count, SliceIndices indices, SliceIndices mirrored, const int* __restrict__ rows,
              const void* __restrict__ values, const bool* __restrict__ is_entry, Wide* __restrict__ terms,
              Columns columns, const Scalar* __restrict__ x, Update update) {
    const Matrix A{row_count, indices, mirrored, rows, static_cast<const Value*>(values)};
    const int top = blockIdx.x * (THREADS / LANES * ROWS);
    const int own = threadIdx.x / WARP * ROWS_AT_ONCE * ROWS + own_lane() / LANES;
#pragma unroll 1
    for (int done = 0; done < columns.count; done += COLUMNS_PER_PASS) {
        const Pass pass(columns, x, update, done);
        Rows sums{};
#pragma unroll
        for (int r = 0; r < ROWS; ++r) sums.row[r] = A.row_in(top + own + r * ROWS_AT_ONCE);
#if CREW
        constexpr int TILE = CREW / LANES * ROWS, STRIDE = LANES / ROWS;
        __shared__ Entry staged[CHUNK][THREADS / LANES * ROWS];
        const int decoded = threadIdx.x / CREW * TILE + threadIdx.x % TILE, offset = threadIdx.x % CREW / TILE;
#pragma unroll 1
        for (int start = 0;; start += CHUNK) {
            const auto stage = [&](int k, const Entry& entry) { staged[offset + k * STRIDE][decoded] = entry; };
            const int length = A.read<CHUNK / STRIDE>(pass, top + decoded, start + offset, STRIDE, stage);
            const bool has_more = any_in_crew(start + CHUNK < length);
#pragma unroll 1
            for (int next = 0; next < CHUNK; next += IN_FLIGHT) {
                const auto entry_at = [&](int e, int r) -> const Entry& { return staged[next + e][own + r * ROWS_AT_ONCE]; };
                int all_columns = -1;  // Padding comes last in a row.
#pragma unroll
                for (int r = 0; r < ROWS; ++r) all_columns &= entry_at(0, r).column;
                if (all_columns < 0) break;
                sums.add(pass, is_entry, entry_at);
            }
            if (!has_more && done + COLUMNS_PER_PASS >= columns.count) break;
            CREW == THREADS ? __syncthreads() : __syncwarp();
            if (!has_more) break;
        }
#else
#pragma unroll 1
        for (int start = 0, length = 1; start < length; start += IN_FLIGHT) {
            Entry entries[IN_FLIGHT];
            length = A.read<IN_FLIGHT>(pass, top + own, start, 1, [&](int k, const Entry& entry) { entries[k] = entry; });
            sums.add(pass, is_entry, [&](int e, int) -> const Entry& { return entries[e]; });
        }
#endif
        sums.store(pass, terms);
    }
}
