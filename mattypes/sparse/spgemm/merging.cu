// SpGEMM for short rows, C = A B, with a thread for each row. merging.py documents the arguments.
#include "operands.cuh"

constexpr int THREADS = 256, WAYS = 8, MOST_PRODUCTS = 128, END = 0x7fffffff;
constexpr short MERGED = 0x7fff;  // In place of a group size.

// The rows of B that one row of A selects, merged by column. All of it stays in registers.
struct Merge {
    int entry[WAYS], end[WAYS], column[WAYS];
    const int* __restrict__ b_columns;

    __device__ Merge(CsrIndices A, int first, int length, CsrIndices B) : b_columns(B.columns) {
#pragma unroll
        for (int k = 0; k < WAYS; ++k) {
            const int b_row = k < length ? A.columns[first + k] : 0;
            entry[k] = k < length ? B.offsets[b_row] : 0;
            end[k] = k < length ? B.offsets[b_row + 1] : 0;
        }
#pragma unroll
        for (int k = 0; k < WAYS; ++k) column[k] = entry[k] < end[k] ? b_columns[entry[k]] : END;
    }

    // Returns the next column of C, or END. `visit(k, b_entry)` gets its products, in the order of A's row.
    template <typename Visit>
    __device__ int next(Visit visit) {
        int least = END;
#pragma unroll
        for (int k = 0; k < WAYS; ++k) least = min(least, column[k]);
#pragma unroll
        for (int k = 0; k < WAYS; ++k)
            if (column[k] == least && least != END) {
                visit(k, entry[k]);
                column[k] = ++entry[k] < end[k] ? b_columns[entry[k]] : END;
            }
        return least;
    }
};

// Each thread writes `length` results of `next()`, from `out[first]` on. They pass through shared
// memory, so that neighbouring threads store neighbouring elements.
template <typename T, typename Next>
__device__ void write_rows(T* __restrict__ out, int first, int length, Next next) {
    constexpr int RUN = 8;
    __shared__ T staged[THREADS][RUN + 1];
    const int warp_start = threadIdx.x - own_lane(), k = own_lane() % RUN;
    for (int done = 0; __ballot_sync(ALL_LANES, done < length); done += RUN) {
#pragma unroll 1
        for (int i = 0; i < RUN && done + i < length; ++i) staged[threadIdx.x][i] = next();
        __syncwarp();
#pragma unroll
        for (int turn = 0; turn < RUN; ++turn) {
            const int lane = turn * (WARP / RUN) + own_lane() / RUN;
            const int start = from_lane(first, lane), count = from_lane(length, lane);
            if (done + k < count) out[start + done + k] = staged[warp_start + lane][k];
        }
        __syncwarp();
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    count_merged(int count, CsrIndices A, CsrIndices B, short* __restrict__ group_sizes, int* __restrict__ lengths) {
    const int row = own_element();
    if (row >= count) return;
    const int first = A.offsets[row], ways = A.offsets[row + 1] - first;
    lengths[row] = -1, group_sizes[row] = 0;
    if (ways > WAYS) return;
    Merge merge(A, first, ways, B);
    long long products = 0;
#pragma unroll
    for (int k = 0; k < WAYS; ++k) products += merge.end[k] - merge.entry[k];
    if (products > MOST_PRODUCTS) return;
    int length = 0;
    while (merge.next([](int, int) {}) != END) ++length;
    lengths[row] = length, group_sizes[row] = MERGED;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    merge_columns(int count, CsrIndices A, CsrIndices B, const short* __restrict__ group_sizes,
                  const int* __restrict__ c_offsets, int* __restrict__ c_columns) {
    const bool is_merged = own_element() < count && group_sizes[own_element()] == MERGED;
    const int row = is_merged ? own_element() : 0, end = row + is_merged;
    Merge merge(A, A.offsets[row], A.offsets[end] - A.offsets[row], B);
    write_rows(c_columns, c_offsets[row], c_offsets[end] - c_offsets[row],
               [&] { return merge.next([](int, int) {}); });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    merge_values(int count, CsrIndices A, const Scalar* __restrict__ a, CsrIndices B, const Scalar* __restrict__ b,
                 const int* __restrict__ c_offsets, Scalar* __restrict__ c) {
    const int row = min(own_element(), count), end = min(row + 1, count);
    const int first = A.offsets[row], ways = A.offsets[end] - first;
    Merge merge(A, first, ways, B);
    Scalar factors[WAYS];
#pragma unroll
    for (int k = 0; k < WAYS; ++k) factors[k] = k < ways ? a[first + k] : Scalar{};
    write_rows(c, c_offsets[row], c_offsets[end] - c_offsets[row], [&] {
        Scalar sum{};
        merge.next([&](int k, int b_entry) { sum = sum + factors[k] * b[b_entry]; });
        return sum;
    });
}
