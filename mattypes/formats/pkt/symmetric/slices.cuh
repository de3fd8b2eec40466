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
template <typename Visit>
__device__ __forceinline__ void for_each_mailbox(int first, int count, Visit visit) {
    const unsigned lanes_before = (1u << own_lane()) - 1;
    for (unsigned lanes; (lanes = __ballot_sync(ALL_LANES, count > 0)); --count) {
        if (count > 0) visit(first + __popc(lanes & lanes_before));
        first += __popc(lanes);
    }
}
