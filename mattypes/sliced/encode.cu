// Turns the columns of each slice into a table of runs and 16-bit codes, and hashes them.
#include "codes.cuh"
#include "scalar.cuh"

__device__ inline unsigned long long scramble(unsigned long long bits) {
    bits *= 0x2545f4914f6cdd1dull;
    return (bits ^ bits >> 32) * 0x9e3779b97f4a7c15ull;
}

// A warp takes a slice, and lane k holds run k of its table.
extern "C" __global__ void encode_slices(int slice_count, int height, const int* lines, const int* anchors,
                                         const int* columns, unsigned short* codes, int* tables,
                                         int* runs, unsigned long long* hashes) {
    const long long slice = warp_number();
    const int lane = own_lane();
    if (slice >= slice_count) return;
    const int start = lines[slice] * height, size = lines[slice + 1] * height - start;
    int count = 0, own_run = 0;
    unsigned long long hash = 0;
    for (int done = 0; done < size && count <= MOST_RUNS; done += WARP) {
        const int element = done + lane;
        const int column = element < size ? columns[start + element] : -1;
        const int relative = column - anchors[slice];
        int code = PADDING;
        unsigned waiting = __ballot_sync(ALL_LANES, column >= 0);
        while (waiting && count <= MOST_RUNS) {
            const int run = __shfl_sync(ALL_LANES, relative & ~IN_RUN, __ffs(waiting) - 1);
            const unsigned holder = __ballot_sync(ALL_LANES, lane < count && own_run == run);
            const int slot = holder ? __ffs(holder) - 1 : count++;
            if (lane == slot) own_run = run;
            const bool served = column >= 0 && (relative & ~IN_RUN) == run;
            if (served) code = slot << RUN_BITS | (relative & IN_RUN);
            waiting &= ~__ballot_sync(ALL_LANES, served);
        }
        if (element < size) codes[start + element] = code;
        if (column >= 0) hash += scramble(scramble(element + 1) + unsigned(relative));
    }
    tables[slice * TABLE_SIZE + lane] = own_run;
    hash = warp_sum(hash);
    if (lane == 0) {
        runs[slice] = count;
        hashes[slice] = hash;
    }
}
