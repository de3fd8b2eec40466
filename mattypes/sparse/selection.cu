// The kernel of selection.py, with a thread for each entry and each row offset.
#include "scalar.cuh"

extern "C" __global__ void compact_entries(int size, int rows, const int* __restrict__ offsets,
                                           const int* __restrict__ columns, const int* __restrict__ before,
                                           int* __restrict__ new_offsets, int* __restrict__ new_columns,
                                           int* __restrict__ entries, int* __restrict__ positions) {
    const int i = own_element();
    if (i <= rows) new_offsets[i] = before[offsets[i]];
    if (i >= size) return;
    const int position = before[i + 1] > before[i] ? before[i] : -1, column = columns[i];
    if (positions) positions[i] = position;
    if (position < 0) return;
    new_columns[position] = column;
    if (entries) entries[position] = i;
}
