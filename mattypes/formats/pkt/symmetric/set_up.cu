// The kernels of set_up.py, with a thread for each row or slot. host_set_up.py documents them.
#include "search.cuh"
#include "slices.cuh"

enum { DIAGONAL, SENT, RECEIVED, CUT, ROLES };

struct PartitionedGraph {
    int size;
    const int* __restrict__ offsets;
    const int* __restrict__ columns;
    const int* __restrict__ packets;
};

__device__ inline int role_of(const PartitionedGraph& graph, int row, int column) {
    if (graph.packets[row] != graph.packets[column]) return CUT;
    if (row == column) return DIAGONAL;
    const bool coin = (row ^ column) * 0x9E3779B1u >> 31;
    return coin == (row < column) ? SENT : RECEIVED;
}

__device__ inline int mirror_of(const PartitionedGraph& graph, int row, int column) {
    return find_column(graph.columns, graph.offsets[column], graph.offsets[column + 1], row);
}

// The four counts of a row, a byte each.
__device__ inline unsigned packed_counts(const PartitionedGraph& graph, int row) {
    unsigned counts = 0;
    for (int entry = graph.offsets[row]; entry < graph.offsets[row + 1]; ++entry)
        counts += 1u << 8 * role_of(graph, row, graph.columns[entry]);
    return counts;
}

extern "C" __global__ void count_roles(PartitionedGraph graph, unsigned char* __restrict__ counts) {
    const int row = own_element();
    if (row < graph.size) reinterpret_cast<unsigned*>(counts)[row] = packed_counts(graph, row);
}

extern "C" __global__ void list_cut_entries(PartitionedGraph graph, const int* __restrict__ cut_offsets,
                                            long long* __restrict__ keys) {
    const int row = own_element();
    if (row >= graph.size) return;
    for (int entry = graph.offsets[row], at = cut_offsets[row]; at < cut_offsets[row + 1]; ++entry)
        if (role_of(graph, row, graph.columns[entry]) == CUT)
            keys[at++] = 1ll * graph.packets[row] * graph.size + graph.columns[entry];
}

extern "C" __global__ void place_stored(int slot_count, PartitionedGraph graph, const Slice* __restrict__ slices,
                                        const int* __restrict__ rows, int* __restrict__ positions) {
    const int slot = own_element(), row = slot < slot_count ? rows[slot] : -1;
    if (row < 0) return;
    const int first = slices[slot / WARP].start + own_lane();
    for (int entry = graph.offsets[row], last = first; entry < graph.offsets[row + 1]; ++entry) {
        const int role = role_of(graph, row, graph.columns[entry]);
        if (role != RECEIVED) positions[entry] = role == DIAGONAL ? first : (last += WARP);
    }
}

extern "C" __global__ void place_scalars(PartitionedGraph graph, int side, const int* positions, int* out) {
    const int row = own_element();
    if (row >= graph.size) return;
    const int first = graph.offsets[row], length = graph.offsets[row + 1] - first;
    for (int k = 0; k < length; ++k) {
        const int column = graph.columns[first + k], role = role_of(graph, row, column);
        const int position = positions[role == RECEIVED ? mirror_of(graph, row, column) : first + k];
        const int lane = position % WARP, start = (position - lane) * side * side + lane;
        for (int r = 0; r < side; ++r)
            for (int c = 0; c < side; ++c) {
                const bool is_flipped = role == RECEIVED || (role == DIAGONAL && c < r);
                out[(first * side + r * length + k) * side + c] =
                    start + (is_flipped ? c * side + r : r * side + c) * WARP;
            }
    }
}

extern "C" __global__ void encode_columns(int slot_count, PartitionedGraph graph, const Slice* __restrict__ slices,
                                          const int* __restrict__ rows, const int* __restrict__ halo_offsets,
                                          const int* __restrict__ halo, const int* __restrict__ positions,
                                          unsigned short* __restrict__ codes) {
    const int slot = own_element();
    if (slot >= slot_count) return;
    const int row = rows[slot], first = row < 0 ? 0 : graph.offsets[row], end = row < 0 ? 0 : graph.offsets[row + 1];
    int received = 0;
    for (int entry = first; entry < end; ++entry) {
        const int column = graph.columns[entry], role = role_of(graph, row, column);
        received += role == RECEIVED;
        if (role != CUT) continue;
        const int packet = graph.packets[row], start = halo_offsets[packet];
        codes[positions[entry]] = find_column(halo, start, halo_offsets[packet + 1], column) - start;
    }
    int entry = first;
    for_each_mailbox(slices[slot / WARP].first_mailbox, received, [&](int mailbox) {
        while (role_of(graph, row, graph.columns[entry]) != RECEIVED) ++entry;
        codes[positions[mirror_of(graph, row, graph.columns[entry++])]] = mailbox;
    });
}
