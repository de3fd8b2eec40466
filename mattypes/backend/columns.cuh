// The dense operands of an SpMM. columns.py is the Python side.
//
// `lanes` neighbouring threads share a row, and each takes COLUMNS_PER_THREAD columns in a pass. A
// further pass finds the matrix's row in the cache.
#pragma once
#include "update.cuh"

struct Columns {
    int count, lanes;
    long long x_row, x_column, y_row, y_column;  // Strides, in elements.

    __device__ int per_pass() const { return lanes * COLUMNS_PER_THREAD; }

    // The offset of a thread's kth column in a row of x. Past the end it reads the last one again.
    __device__ long long in_x(int first, int k) const { return min(first + k * lanes, count - 1) * x_column; }

    __device__ void store(const Update& update, int row, int first, int k, Scalar product) const {
        const int column = first + k * lanes;
        if (column < count) update.store(row * y_row + column * y_column, product);
    }
};
