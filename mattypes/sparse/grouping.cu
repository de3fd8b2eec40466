// The kernels of grouping.py, with a thread for each key.
#include "scalar.cuh"

// Each key draws a ticket: its place in its group, in an order that may differ between runs.
extern "C" __global__ void count_keys(int size, int first, int count, const int* __restrict__ keys, int* lengths,
                                      int* __restrict__ tickets) {
    const int i = own_element();
    if (i >= size) return;
    const unsigned group = unsigned(keys[i]) - first;
    tickets[i] = group < count ? atomicAdd(lengths + group, 1) : -1;
}

extern "C" __global__ void scatter_keys(int size, int first, const int* __restrict__ keys,
                                        const int* __restrict__ tickets, const int* __restrict__ offsets,
                                        int* __restrict__ unsorted) {
    const int i = own_element();
    if (i < size && tickets[i] >= 0) unsorted[offsets[keys[i] - first] + tickets[i]] = i;
}

// A rank sort: an index's place in its group is the number of smaller ones.
extern "C" __global__ void sort_groups(int total, int first, const int* __restrict__ keys,
                                       const int* __restrict__ offsets, const int* __restrict__ unsorted,
                                       int* __restrict__ order) {
    if (own_element() >= total) return;
    const int index = unsorted[own_element()], group = keys[index] - first;
    const int start = offsets[group], end = offsets[group + 1];
    int place = start;
#pragma unroll 8
    for (int k = start; k < end; ++k) place += unsorted[k] < index;
    order[place] = index;
}
