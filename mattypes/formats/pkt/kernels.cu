// y = alpha A x + beta z over packets, a thread block to each.
//
// The block copies the part of x that its packet needs into shared memory. Then each thread walks
// its own rows, whose entries are interleaved with those of its warp. No row is stored: the top bit
// of a code ends one, and the next follows from the order in which rows were dealt.
#include "scalar.cuh"

constexpr int ENDS_ROW = 0x8000;
constexpr int IN_FLIGHT = sizeof(Scalar) > 8 ? 6 : 12;

// A packet's own numbering of columns: 0 is a zero, then come its rows' columns, then its halo.
struct Numbering {
    int first_slot, own;
    const int* __restrict__ order;
    const int* __restrict__ halo;
    const Scalar* __restrict__ x;

    __device__ int row(int slot) const { return order ? order[slot] : slot; }

    __device__ Scalar factor(int number) const {
        return x[number <= own ? row(first_slot + number - 1) : load_once(halo + number - 1 - own)];
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    multiply_packets(int square, const int* __restrict__ first_slots, const int* __restrict__ order,
                     const int* __restrict__ halo_starts, const int* __restrict__ halo,
                     const int* __restrict__ warp_starts, const unsigned short* __restrict__ counts,
                     const unsigned short* __restrict__ codes, const Scalar* __restrict__ values,
                     double alpha, const Scalar* __restrict__ x, double beta, const Scalar* z,
                     Scalar* y) {
    __shared__ Scalar held[HELD];
    const int first_slot = first_slots[blockIdx.x], halo_start = halo_starts[blockIdx.x];
    const int own = square ? first_slots[blockIdx.x + 1] - first_slot : 0;
    const Numbering numbering{first_slot, own, order, halo + halo_start, x};
    const int start = warp_starts[warp_number()] + own_lane();
    const int count = counts[1ll * blockIdx.x * THREADS + threadIdx.x];

    const int last = min(own + halo_starts[blockIdx.x + 1] - halo_start, HELD - 1);
    if (threadIdx.x == 0) held[0] = Scalar{};
#pragma unroll 4
    for (int number = threadIdx.x + 1; number <= last; number += THREADS)
        held[number] = numbering.factor(number);
    __syncthreads();

    int slot = first_slot + threadIdx.x, to_next = 2 * (THREADS - threadIdx.x) - 1;
    Scalar sum{};
    codes += start;
    values += start;
#pragma unroll 1
    for (int left = count; left > 0; left -= IN_FLIGHT) {
        int code[IN_FLIGHT];
        Scalar value[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            code[k] = k < left ? load_once(codes + k * WARP) : 0;
            value[k] = k < left ? load_once(values + k * WARP) : Scalar{};
        }
        codes += IN_FLIGHT * WARP;
        values += IN_FLIGHT * WARP;
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            const int number = code[k] & ~ENDS_ROW;
            sum = sum + value[k] * (ALL_HELD || number < HELD ? held[number] : numbering.factor(number));
            if (code[k] & ENDS_ROW) {
                store_row(numbering.row(slot), alpha, sum, beta, z, y);
                sum = Scalar{};
                slot += to_next;
                to_next = 2 * THREADS - to_next;
            }
        }
    }
}
