// The rows of A x in symmetric packets, with one thread block per packet.
//
// Shared memory holds the packet's halo of x, and then a mailbox for each mirrored pair of entries.
//  1. Row j puts x_j into each of its mailboxes.
//  2. Row i, which stores a_ij, takes x_j from the mailbox, and leaves a_ij^T x_i there.
//  3. Row j adds up its mailboxes.
// A mailbox has one writer at a time, so the sums need no atomics and are the same on every run.
#pragma once
#include "blocks.cuh"
#include "slices.cuh"

constexpr int SIDE = BLOCK_ROWS, WARPS = THREADS / WARP;

struct PacketArrays {
    const Packet* packets;
    const Slice* slices;
    const int* rows;
    const unsigned short* counts;
    const int* halo;
    const unsigned short* codes;
};

struct OwnRow {
    int index, start, first_mailbox, counts;  // A row that does not exist has the index -1.
    Factors x;
    Sums sums;

    __device__ int stored() const { return counts & 255; }
    __device__ int received() const { return counts >> 8; }
};

// The slices are sorted by width, so dealing them out in zigzag order gives the warps even work.
__device__ inline int slice_of_round(int round) {
    const int warp = threadIdx.x / WARP;
    return round * WARPS + (round % 2 ? WARPS - 1 - warp : warp);
}

template <typename Value>
__device__ __forceinline__ OwnRow start_row(const PacketArrays& A, Packet packet, int local_slice,
                                            const Value* __restrict__ values, const Scalar* __restrict__ x) {
    OwnRow row{-1};
    if (local_slice * WARP + own_lane() >= packet.row_count) return row;
    const int slice_id = packet.first_slice + local_slice, slot = slice_id * WARP + own_lane();
    const Slice slice = A.slices[slice_id];
    row.index = OWN_ORDER ? slice.first_row + own_lane() : load_once(A.rows + slot);
    row.counts = load_once(A.counts + slot);
    row.start = slice.start + own_lane();
    row.first_mailbox = slice.first_mailbox;
    row.x = gather(x, row.index, false);
    if (slice.diagonal_lanes >> own_lane() & 1) {
        const Place place = place_of(row.start);
#pragma unroll
        for (int r = 0; r < SIDE; ++r)
#pragma unroll
            for (int c = r; c < SIDE; ++c) {
                const Scalar value = load_once(values + place.of(r, c));
                row.sums.at[r] = row.sums.at[r] + value * row.x.at[c];
                if (c > r) row.sums.at[c] = row.sums.at[c] + value * row.x.at[r];
            }
    }
    return row;
}

template <typename Value>
__device__ __forceinline__ void multiply_stored(OwnRow& row, const unsigned short* __restrict__ codes,
                                                const Value* __restrict__ values, int halo_count,
                                                Scalar (&cells)[SIDE][CELLS]) {
    codes += row.start + WARP;
    values += place_of(row.start + WARP).first;
#pragma unroll 1
    for (int left = row.stored(); left > 0; left -= IN_FLIGHT) {
        int cell[IN_FLIGHT];
        Block block[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            cell[k] = k < left ? load_once(codes + k * WARP) : -1;
            block[k] = k < left ? load_block(values, {k * WARP * BLOCK_SIZE, false}) : Block{};
        }
        codes += IN_FLIGHT * WARP;
        values += IN_FLIGHT * WARP * BLOCK_SIZE;
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k)
#pragma unroll
            for (int c = 0; c < SIDE; ++c) {
                const Scalar factor = k < left ? cells[c][cell[k]] : Scalar{};
#pragma unroll
                for (int r = 0; r < SIDE; ++r) row.sums.at[r] = row.sums.at[r] + block[k].at[r][c] * factor;
            }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k)
#pragma unroll
            for (int c = 0; c < SIDE; ++c) {
                Scalar product = block[k].at[0][c] * row.x.at[0];
#pragma unroll
                for (int r = 1; r < SIDE; ++r) product = product + block[k].at[r][c] * row.x.at[r];
                if (cell[k] >= halo_count) cells[c][cell[k]] = product;
            }
    }
}

// Calls `store(row, sum, x[row])` once for each scalar row.
template <typename Value, typename Store>
__device__ __forceinline__ void multiply_rows(const PacketArrays& A, const Value* __restrict__ values,
                                              const Scalar* __restrict__ x, Store store) {
    __shared__ Scalar cells[SIDE][CELLS];
    const Packet packet = A.packets[blockIdx.x];
    OwnRow rows[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) rows[round] = start_row(A, packet, slice_of_round(round), values, x);
#pragma unroll 4
    for (int k = threadIdx.x; k < packet.halo_count * SIDE; k += THREADS)
        cells[k % SIDE][k / SIDE] = x[load_once(A.halo + packet.halo_start + k / SIDE) * SIDE + k % SIDE];
#pragma unroll
    for (OwnRow& row : rows)
        for_each_mailbox(row.first_mailbox, row.received(), [&](int cell) {
            for (int c = 0; c < SIDE; ++c) cells[c][cell] = row.x.at[c];
        });
    __syncthreads();
#pragma unroll
    for (OwnRow& row : rows) multiply_stored(row, A.codes, values, packet.halo_count, cells);
    __syncthreads();
#pragma unroll
    for (OwnRow& row : rows) {
        for_each_mailbox(row.first_mailbox, row.received(), [&](int cell) {
            for (int c = 0; c < SIDE; ++c) row.sums.at[c] = row.sums.at[c] + cells[c][cell];
        });
        if (row.index >= 0)
            for (int r = 0; r < SIDE; ++r) store(row.index * SIDE + r, row.sums.at[r], row.x.at[r]);
    }
}
