// The tables of layout.py, and the numbering of a slice's mailboxes.
#pragma once
#include "scalar.cuh"

struct alignas(16) Packet {
    int first_slice, row_count, halo_start, halo_count;
};

struct alignas(16) Slice {
    int start, first_mailbox, first_row;
    unsigned diagonal_lanes;
};

// Calls `visit(cell)` for each of this lane's `count` mailboxes. The whole warp takes part: it
// numbers the lanes' first mailboxes, then their second, and so on, so that no two share a bank.
template <int AT_ONCE = 1, typename Visit>
__device__ __forceinline__ void for_each_mailbox(int first, int count, Visit visit) {
    const unsigned lanes_before = (1u << own_lane()) - 1;
    for (unsigned lanes = __ballot_sync(ALL_LANES, count > 0); lanes; count -= AT_ONCE)
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k) {
            if (count > k) visit(first + __popc(lanes & lanes_before));
            first += __popc(lanes);
            lanes = __ballot_sync(ALL_LANES, count > k + 1);
        }
}
