// A matrix in block CSR, as the kernels of a cycle take it.
#pragma once
#include "row_group.cuh"
#include "update.cuh"

struct BlockRows {
    int count, group_size, height, width, is_single;
    const int* __restrict__ offsets;
    const int* __restrict__ columns;
    const void* __restrict__ values;
    LongRows long_rows;
};

template <typename T>
struct alignas(2 * sizeof(T)) Pair {
    T first, second;
};

// What one of the `group_size` threads of the scalar row r of `node` adds to its sum. ROWS and COLUMNS
// are the size of a block, or 0 if that is not known until the kernel runs. IN_PAIRS halves the loads, which
// bound the speed of wide blocks; it needs an even COLUMNS and an aligned x.
template <typename Value, int ROWS, int COLUMNS, bool IN_PAIRS = false>
__device__ inline Scalar partial_sum(const BlockRows& A, int node, int r, int lane, const Scalar* x) {
    constexpr int IN_FLIGHT = COLUMNS == 1 ? 4 : COLUMNS <= 3 || sizeof(Value) < sizeof(Scalar) ? 2 : 1;
    const int height = ROWS ? ROWS : A.height, width = COLUMNS ? COLUMNS : A.width;
    const Value* values = static_cast<const Value*>(A.values);
    const int end = A.offsets[node + 1];
    Scalar sum{};
    for (int entry = A.offsets[node] + lane; entry < end; entry += IN_FLIGHT * A.group_size) {
        Scalar terms[IN_FLIGHT]{};
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            // Past the end a thread reads the last block again, so that no load waits for a branch.
            const int clamped = min(entry + k * A.group_size, end - 1), column = A.columns[clamped];
            const Value* row = values + (clamped * height + r) * width;
            if constexpr (IN_PAIRS) {
#pragma unroll
                for (int c = 0; c < COLUMNS / 2; ++c) {
                    const auto a = reinterpret_cast<const Pair<Value>*>(row)[c];
                    const auto factors = reinterpret_cast<const Pair<Scalar>*>(x + column * width)[c];
                    terms[k] = terms[k] + Scalar(a.first) * factors.first + Scalar(a.second) * factors.second;
                }
            } else {
#pragma unroll
                for (int c = 0; c < width; ++c) terms[k] = terms[k] + Scalar(row[c]) * x[column * width + c];
            }
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) sum = entry + k * A.group_size < end ? sum + terms[k] : sum;
    }
    return sum;
}
