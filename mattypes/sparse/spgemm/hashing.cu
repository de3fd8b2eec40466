// Hash-based SpGEMM, C = A B. hashing.py documents the arguments and has the same kernels for the host.
#include "operands.cuh"

constexpr int THREADS = 256, COLUMNS_PER_THREAD = 8, ENTRIES_PER_THREAD = 32, EMPTY = -1;

struct RowBatch {
    int row_count, group_size, lanes, width;
    bool is_retry;
    const int* __restrict__ rows;
};

// The symbolic phase. A group of threads inserts the columns of one row of C into a hash table with
// linear probing, at a load factor of little more than 1/2, and appends each new column to a list.
// A rank sort then orders the list: a column's position is the number of smaller columns.
extern "C" __global__ void __launch_bounds__(THREADS)
    spgemm_symbolic(RowBatch batch, CsrIndices A, CsrIndices B, short* __restrict__ group_sizes,
                    int* __restrict__ out, int* __restrict__ c_columns) {
    __shared__ int tables[2 * COLUMNS_PER_THREAD * THREADS], lists[(COLUMNS_PER_THREAD + 1) * THREADS];
    __shared__ int lengths[THREADS];
    const int group_size = batch.group_size, lanes = batch.lanes;
    const int group = threadIdx.x / group_size, thread = threadIdx.x % group_size;
    const int capacity = COLUMNS_PER_THREAD * group_size;
    int* table = tables + 2 * capacity * group;
    int* list = lists + (capacity + group_size) * group;
    const long long k = 1ll * blockIdx.x * (THREADS / group_size) + group;
    const int row = k >= batch.row_count ? -1 : batch.rows ? batch.rows[k] : k;
    const bool is_wanted =
        row >= 0 && (c_columns ? group_sizes[row] == group_size : !batch.is_retry || !group_sizes[row]);
    if (!__syncthreads_or(is_wanted)) return;
    const int first = is_wanted ? A.offsets[row] : 0, end = is_wanted ? A.offsets[row + 1] : 0;
    const bool active = is_wanted && end - first <= ENTRIES_PER_THREAD * group_size;
    for (int slot = threadIdx.x; slot < 2 * COLUMNS_PER_THREAD * THREADS; slot += THREADS)
        tables[slot] = EMPTY;
    lengths[threadIdx.x] = 0;
    __syncthreads();

    // A thread stops at its first column that overflows the list.
    bool fits = active;
    const int shift = __clz(2 * capacity) + 1;
    for (int a_entry = first + thread / lanes; fits && a_entry < end; a_entry += group_size / lanes) {
        const int b_row = A.columns[a_entry], b_end = B.offsets[b_row + 1];
        for (int b_entry = B.offsets[b_row] + thread % lanes; fits && b_entry < b_end; b_entry += lanes) {
            const int column = B.columns[b_entry];
            unsigned slot = column * 0x9E3779B1u >> shift;
            int previous;
            for (;; slot = (slot + 1) & (2 * capacity - 1)) {
                // Most columns are there already, and a slot is written only once.
                previous = static_cast<volatile int*>(table)[slot];
                if (previous == EMPTY) previous = atomicCAS(table + slot, EMPTY, column);
                if (previous == EMPTY || previous == column) break;
            }
            if (previous == EMPTY) {
                const int position = atomicAdd(lengths + group, 1);
                list[position] = column;
                fits = position < capacity;
            }
        }
    }
    __syncthreads();

    const int length = lengths[group];
    fits = active && length <= capacity;
    if (!c_columns && is_wanted && thread == 0) out[row] = fits ? length : -1, group_sizes[row] = fits * group_size;
    if (!c_columns || !fits) return;
    int* sorted = c_columns + out[row];
    for (int i = thread; i < length; i += 4 * group_size) {
        int column[4], position[4]{};
#pragma unroll
        for (int j = 0; j < 4; ++j) column[j] = list[min(i + j * group_size, length - 1)];
        for (int other = 0; other < length; ++other)
#pragma unroll
            for (int j = 0; j < 4; ++j) position[j] += list[other] < column[j];
#pragma unroll
        for (int j = 0; j < 4; ++j)
            if (i + j * group_size < length) sorted[position[j]] = column[j];
    }
}

extern "C" __global__ void find_first_rows(int count, int rows, const int* offsets, int* first_rows) {
    const int k = own_element();
    if (k < count) first_rows[k] = binary_search(offsets, 0, rows, k * THREADS);
}

// The numeric phase: c_ij = sum over k of a_ik b_kj, with one thread per strip of C. The thread
// searches for column j in row k of B. That is more work than scattering the products, but it needs
// no atomics and no barriers.
extern "C" __global__ void __launch_bounds__(THREADS)
    spgemm_numeric(int entries, int width, const int* __restrict__ first_rows,
                   const short* __restrict__ group_sizes, CsrIndices A, const Scalar* __restrict__ a,
                   CsrIndices B, const Scalar* __restrict__ b, CsrIndices C, Strip* __restrict__ c) {
    const int strip = blockIdx.x * THREADS + threadIdx.x, c_entry = strip / A_ROWS;
    if (c_entry >= entries) return;
    const int low = first_rows[c_entry / THREADS], high = first_rows[c_entry / THREADS + 1];
    const int row = binary_search(C.offsets, low, high - low + 1, c_entry), column = C.columns[c_entry];
    const int end = group_sizes[row] ? A.offsets[row + 1] : 0;
    Strip sum{};
    for (int a_entry = A.offsets[row]; a_entry < end; ++a_entry) {
        const int b_row = A.columns[a_entry], first = B.offsets[b_row], count = B.offsets[b_row + 1] - first;
        const int b_entry = binary_search(B.columns, first, count, column);
        if (count && B.columns[b_entry] == column) sum.add(a, a_entry, strip % A_ROWS, b, b_entry);
    }
    c[strip] = sum;
}
