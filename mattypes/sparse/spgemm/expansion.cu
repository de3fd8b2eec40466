// The kernels of expansion.py, with a thread for each element of their output.
#include "operands.cuh"

extern "C" __global__ void measure_rows(int count, const int* rows, const int* offsets, int* lengths) {
    const int k = own_element();
    if (k < count) lengths[k] = offsets[rows[k] + 1] - offsets[rows[k]];
}

extern "C" __global__ void list_entries(int total, int count, const int* rows, const int* listed_offsets,
                                        const int* offsets, int* indices, int* entry_rows) {
    const int i = own_element();
    if (i >= total) return;
    const int k = binary_search(listed_offsets, 0, count, i);
    indices[i] = offsets[rows[k]] + (i - listed_offsets[k]), entry_rows[i] = rows[k];
}

extern "C" __global__ void expand_products(int total, int count, long long width, const int* offsets,
                                           const int* entries, const int* entry_rows, const int* b_rows,
                                           CsrIndices B, long long* keys, int* sources) {
    const long long i = own_element();
    if (i >= total) return;
    const int k = binary_search(offsets, 0, count, i), b_entry = B.offsets[b_rows[k]] + (i - offsets[k]);
    keys[i] = entry_rows[k] * width + B.columns[b_entry];
    sources[2 * i] = entries[k], sources[2 * i + 1] = b_entry;
}

extern "C" __global__ void mark_segments(int total, const long long* order, const long long* keys, bool* is_first) {
    const int i = own_element();
    if (i < total) is_first[i] = i == 0 || keys[order[i]] != keys[order[i - 1]];
}

// One more thread ends the last segment.
extern "C" __global__ void gather_products(int total, long long width, const long long* order, const int* before,
                                           const long long* keys, const int* sources, int* segments, int* rows,
                                           int* a_entries, int* b_entries, long long* distinct) {
    const int i = own_element();
    if (i == total) segments[before[total]] = total;
    if (i >= total) return;
    const long long from = order[i];
    a_entries[i] = sources[2 * from], b_entries[i] = sources[2 * from + 1];
    const int segment = before[i];
    if (before[i + 1] > segment)
        segments[segment] = i, distinct[segment] = keys[from], rows[segment] = keys[from] / width;
}

extern "C" __global__ void split_keys(int count, long long width, const long long* keys, int* columns,
                                      int* lengths) {
    const int i = own_element();
    if (i >= count) return;
    const long long row = keys[i] / width;
    columns[i] = keys[i] - row * width;
    if (i + 1 < count && keys[i + 1] < (row + 1) * width) return;
    int first = 0;
    for (int end = i; first < end;) {
        const int middle = first + (end - first) / 2;
        if (keys[middle] < row * width) first = middle + 1;
        else end = middle;
    }
    lengths[row] = i + 1 - first;
}
