// The rows of A x in symmetric packets, with one thread block per packet.
//
// Shared memory holds the packet's halo of x, and then a mailbox for each mirrored pair of entries.
//  1. Row j puts x_j into each of its mailboxes.
//  2. Row i, which stores a_ij, takes x_j from the mailbox, and leaves a_ij^T x_i there.
//  3. Row j adds up its mailboxes.
// A mailbox has one writer at a time, so the sums need no atomics and are the same on every run.
#pragma once
#include "blocks.cuh"
#include "prefetch.cuh"
#include "slices.cuh"

constexpr int SIDE = BLOCK_ROWS, WARPS = THREADS / WARP;
constexpr int HALO_AT_ONCE = SIDE == 1 ? ROUNDS : (SIDE + 1) * ROUNDS;  // Enough for most packets of a mesh.
constexpr int MAILBOXES_AT_ONCE = 4, PREFETCHED_ENTRIES = 16;  // For each row.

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
    __device__ int received() const { return counts >> 8 & 255; }
    __device__ bool has_diagonal() const { return counts >> 16; }
};

// The slices are sorted by width, so dealing them out in zigzag order gives the warps even work.
__device__ inline int slice_of_round(int round) {
    const int warp = threadIdx.x / WARP;
    return round * WARPS + (round % 2 ? WARPS - 1 - warp : warp);
}

__device__ inline OwnRow find_row(const PacketArrays& A, Packet packet, int local_slice) {
    const bool exists = local_slice * WARP + own_lane() < packet.row_count;
    // A row that does not exist reads the first slice, as a branch would hold back the later loads.
    const int slice_id = packet.first_slice + (exists ? local_slice : 0), slot = slice_id * WARP + own_lane();
    const Slice slice = A.slices[slice_id];
    const int index = OWN_ORDER ? slice.first_row + own_lane() : load_once(A.rows + slot);
    const int counts = load_once(A.counts + slot) | (slice.diagonal_lanes >> own_lane() & 1) << 16;
    return {exists ? index : -1, slice.start + own_lane(), slice.first_mailbox, exists ? counts : 0};
}

// Only the upper triangle of a diagonal block is read.
template <typename Value>
__device__ inline Block load_diagonal(const OwnRow& row, const Value* __restrict__ values) {
    Block block;
#pragma unroll
    for (int r = 0; r < SIDE; ++r)
#pragma unroll
        for (int c = r; c < SIDE; ++c)
            block.at[r][c] = block.at[c][r] =
                row.has_diagonal() ? Scalar(load_once(values + place_of(row.start).of(r, c))) : Scalar{};
    return block;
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
    const int halo_size = packet.halo_count * SIDE;
    const auto halo_column = [&](int k) { return load_once(A.halo + packet.halo_start + k / SIDE) * SIDE + k % SIDE; };

    // All indices are loaded first, and then all of x, so that the block waits only twice.
    OwnRow rows[ROUNDS];
    int columns[HALO_AT_ONCE];
#pragma unroll
    for (int n = 0; n < ROUNDS; ++n) rows[n] = find_row(A, packet, slice_of_round(n));
#pragma unroll
    for (int n = 0, k = threadIdx.x; n < HALO_AT_ONCE; ++n, k += THREADS) columns[n] = k < halo_size ? halo_column(k) : -1;

    Block diagonals[ROUNDS];
    Scalar halo_x[HALO_AT_ONCE];
#pragma unroll
    for (int n = 0; n < ROUNDS; ++n) {
        rows[n].x = gather(x, rows[n].index, rows[n].index < 0);
        diagonals[n] = load_diagonal(rows[n], values);
    }
#pragma unroll
    for (int n = 0; n < HALO_AT_ONCE; ++n) halo_x[n] = columns[n] < 0 ? Scalar{} : x[columns[n]];
    if constexpr (SIDE == 1) {  // The entries travel while the block still waits for x.
#pragma unroll
        for (int n = 0; n < ROUNDS; ++n) {
            const int first = from_lane(rows[n].start, 0) + WARP;
            const int count = min(from_lane(rows[n].stored(), 0), PREFETCHED_ENTRIES) * WARP;
            prefetch(A.codes + first, count);
            prefetch(values + first, count);
        }
    }

#pragma unroll
    for (int n = 0, k = threadIdx.x; n < HALO_AT_ONCE; ++n, k += THREADS)
        if (k < halo_size) cells[k % SIDE][k / SIDE] = halo_x[n];
    for (int k = threadIdx.x + HALO_AT_ONCE * THREADS; k < halo_size; k += THREADS)
        cells[k % SIDE][k / SIDE] = x[halo_column(k)];
#pragma unroll
    for (int n = 0; n < ROUNDS; ++n) {
        OwnRow& row = rows[n];
        if (row.has_diagonal()) add_block(row.sums, diagonals[n], row.x, {}, nullptr);
        for_each_mailbox<MAILBOXES_AT_ONCE>(row.first_mailbox, row.received(), [&](int cell) {
            for (int c = 0; c < SIDE; ++c) cells[c][cell] = row.x.at[c];
        });
    }
    __syncthreads();
#pragma unroll
    for (int n = 0; n < ROUNDS; ++n) multiply_stored(rows[n], A.codes, values, packet.halo_count, cells);
    __syncthreads();
#pragma unroll
    for (int n = 0; n < ROUNDS; ++n) {
        OwnRow& row = rows[n];
        for_each_mailbox<MAILBOXES_AT_ONCE>(row.first_mailbox, row.received(), [&](int cell) {
            for (int c = 0; c < SIDE; ++c) row.sums.at[c] = row.sums.at[c] + cells[c][cell];
        });
        if (row.index >= 0)
            for (int r = 0; r < SIDE; ++r) store(row.index * SIDE + r, row.sums.at[r], row.x.at[r]);
    }
}
