// The kernels of dense_blocks.py, with a group of threads for each scalar row.
#include "row_group.cuh"

struct Shape {
    int rows, group_size, height, width;
};

extern "C" __global__ void find_blocks(Shape shape, const int* __restrict__ offsets, const int* __restrict__ columns,
                                       int* __restrict__ block_offsets, int* __restrict__ block_columns,
                                       int* is_wrong) {
    const auto [rows, group_size, height, width] = shape;
    const RowGroup group(group_size, rows);
    if (!group.exists) return;
    const int r = group.row % height, first = offsets[group.row], length = offsets[group.row + 1] - first;
    const int top = offsets[group.row - r], first_block = top / (height * width);
    if (length % width || length != offsets[group.row - r + 1] - top ||
        1ll * length * height != offsets[group.row - r + height] - top) {
        *is_wrong = 1;
        return;
    }
    if (r == 0) block_offsets[group.row / height] = first_block;
    if (group.row + 1 == rows) block_offsets[rows / height] = first_block + length / width;
    for (int k = group.lane; k < length; k += group_size) {
        const int block_column = columns[top + k - k % width] / width;
        if (columns[first + k] != block_column * width + k % width) *is_wrong = 1;
        if (r == 0 && k % width == 0) block_columns[first_block + k / width] = block_column;
    }
}

extern "C" __global__ void expand_blocks(Shape shape, const int* __restrict__ block_offsets,
                                         const int* __restrict__ block_columns, int* __restrict__ offsets,
                                         int* __restrict__ columns) {
    const auto [rows, group_size, height, width] = shape;
    const RowGroup group(group_size, rows);
    if (!group.exists) return;
    const int first_block = block_offsets[group.row / height];
    const int length = (block_offsets[group.row / height + 1] - first_block) * width;
    const int first = first_block * height * width + group.row % height * length;
    if (group.row == 0) offsets[0] = 0;
    offsets[group.row + 1] = first + length;
    for (int k = group.lane; k < length; k += group_size)
        columns[first + k] = block_columns[first_block + k / width] * width + k % width;
}

extern "C" __global__ void copy_to_blocks(Shape shape, const int* __restrict__ block_offsets,
                                          const Scalar* __restrict__ values, Scalar* __restrict__ out) {
    const auto [rows, group_size, height, width] = shape;
    const RowGroup group(group_size, rows);
    if (!group.exists) return;
    const int r = group.row % height, first_block = block_offsets[group.row / height];
    const int length = (block_offsets[group.row / height + 1] - first_block) * width;
    const int first = first_block * height * width + r * length;
    for (int k = group.lane; k < length; k += group_size)
        out[((first_block + k / width) * height + r) * width + k % width] = values[first + k];
}
