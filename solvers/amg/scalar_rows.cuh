// A scalar matrix in CSR, as in scalar_rows.py, and how a group of threads fills one of its rows.
#pragma once
#include "row_group.cuh"

struct Rows {
    int* offsets;
    int* columns;
    Scalar* values;
};

// Where a thread appends an item to a list that `size` neighbouring lanes share. `end` moves on.
// The whole warp must call it.
__device__ inline int append(int& end, bool has_item, int size) {
    const int lane = own_lane() & (size - 1);
    const unsigned items = __ballot_sync(ALL_LANES, has_item) >> (own_lane() - lane) & ALL_LANES >> (WARP - size);
    const int position = end + __popc(items & ((1u << lane) - 1));
    end += __popc(items);
    return position;
}
