// Sliced ELLPACK SpMM with an update. With SINGLE, the values are float32.
//
// Element e of a slice belongs to its row e % HEIGHT, however many threads share that row in an SpMV.
#include "blocks.cuh"
#include "columns.cuh"
#include "indices.cuh"

constexpr int THREADS = 256;
constexpr int IN_FLIGHT = BLOCK_SIZE > 1 ? 1 : COLUMNS_PER_THREAD > 2 || sizeof(Scalar) > 8 ? 2 : 4;

// The indices of one slice. Padding gives -1.
struct IndexReader {
    const unsigned short* __restrict__ codes;
    const int* __restrict__ plain;
    const int* __restrict__ table;
    int origin;

    __device__ IndexReader(const SliceIndices& all, const Slice& slice, int origin)
        : codes(all.codes + slice.index_start), plain(all.columns + slice.index_start),
          table(slice.table_start < 0 ? nullptr : all.tables + slice.table_start), origin(origin) {}

    __device__ int operator[](int element) const {
        if (!table) return __ldg(plain + element);
        const int code = __ldg(codes + element);
        const int index = origin + __ldg(table + (code >> OFFSET_BITS)) + (code & OFFSET_MASK);
        return code == PADDING ? -1 : index;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    sell_spmm(int row_count, SliceIndices indices, SliceIndices mirrored, const int* __restrict__ rows,
              const void* __restrict__ stored, const bool* __restrict__ is_entry, Columns columns,
              const Scalar* __restrict__ x, Update update) {
    const auto values = static_cast<const Storage<SINGLE>::Value*>(stored);
    const long long thread = 1ll * blockIdx.x * THREADS + threadIdx.x;
    if (thread >= 1ll * row_count * columns.lanes) return;
    const int slot = thread >> (__ffs(columns.lanes) - 1), row = rows ? rows[slot] : slot;
    const Slice slice = indices.slices[slot / HEIGHT];
    const Slice position_slice = MIRRORED ? mirrored.slices[slot / HEIGHT] : slice;
    const IndexReader column_of(indices, slice, slot - slot % HEIGHT);
    const IndexReader position_of(mirrored, position_slice, position_slice.start);

    for (int first = threadIdx.x & (columns.lanes - 1); first < columns.count; first += columns.per_pass()) {
        Sums sums[COLUMNS_PER_THREAD]{};
#pragma unroll 1
        for (int element = slot % HEIGHT; element < slice.size; element += IN_FLIGHT * HEIGHT) {
            int column[IN_FLIGHT];
            Place place[IN_FLIGHT];
            Block block[IN_FLIGHT];
#pragma unroll
            for (int e = 0; e < IN_FLIGHT; ++e) {
                // Past the end a thread reads its first element again, so no load waits for a branch.
                const bool exists = element + e * HEIGHT < slice.size;
                const int own = exists ? element + e * HEIGHT : element, found = column_of[own];
                const int position = MIRRORED ? max(position_of[own], 0) : slice.start + own;
                column[e] = exists ? found : -1;
                place[e] = place_of(position, MIRRORED && found < row);
                block[e] = load_block<true>(values, place[e]);
            }
#pragma unroll
            for (int e = 0; e < IN_FLIGHT; ++e) {
                if (column[e] < 0) block[e] = Block{};
                const Scalar* x_rows = x + max(column[e], 0) * BLOCK_COLUMNS * columns.x_row;
#pragma unroll
                for (int k = 0; k < COLUMNS_PER_THREAD; ++k) {
                    Factors factors;
#pragma unroll
                    for (int c = 0; c < BLOCK_COLUMNS; ++c)
                        factors.at[c] = column[e] < 0 ? Scalar{} : x_rows[c * columns.x_row + columns.in_x(first, k)];
                    add_block(sums[k], block[e], factors, place[e], is_entry);
                }
            }
        }
#pragma unroll
        for (int r = 0; r < BLOCK_ROWS; ++r)
#pragma unroll
            for (int k = 0; k < COLUMNS_PER_THREAD; ++k)
                columns.store(update, row * BLOCK_ROWS + r, first, k, sums[k].at[r]);
    }
}
