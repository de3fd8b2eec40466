// The kernel of growth.py, with a thread for each vertex.
#include "scalar.cuh"

struct Graph {
    int size;
    const int* __restrict__ offsets;
    const int* __restrict__ neighbours;
    const int* __restrict__ weights;
};

extern "C" __global__ void move_borders(Graph graph, int sweep, double pressure, double noise,
                                        const int* __restrict__ old, int* __restrict__ next,
                                        const int* __restrict__ old_totals, int* new_totals) {
    const int vertex = own_element();
    if (vertex >= graph.size) return;
    const int own = next[vertex] = old[vertex];
    const int first = graph.offsets[vertex], count = graph.offsets[vertex + 1] - first;
    const int* neighbours = graph.neighbours + first;
    unsigned bits = vertex * 0x9E3779B1u + sweep * 0x85EBCA77u;
    bits = (bits ^ bits >> 15) * 0x2C1B3C6Du;
    bits = (bits ^ bits >> 12) * 0x297A2D39u;
    bits ^= bits >> 15;
    if (!count || (own && !(bits & 7))) return;

    // The first other part from a random neighbour onwards. With no early exit, the loads overlap.
    const int start = (bits >> 3) % count;
    int before = 0, after = 0, gain = 0;
#pragma unroll 4
    for (int k = count - 1; k >= 0; --k) {
        const int neighbour = __ldg(neighbours + k), part = old[neighbour];
        gain -= part == own && neighbour != vertex;
        if (part && part != own) (k >= start ? after : before) = part;
    }
    const int other = after ? after : before;
    if (!other) return;
    if (own) {
#pragma unroll 4
        for (int k = 0; k < count; ++k) gain += old[__ldg(neighbours + k)] == other;
        const double bias = pressure * (old_totals[own] - old_totals[other]);
        if (double(gain) / count + bias + noise * ((bits >> 16) / 65536.0 - 0.5) <= 0) return;
        atomicAdd(new_totals + own, -graph.weights[vertex]);
    }
    next[vertex] = other;
    atomicAdd(new_totals + other, graph.weights[vertex]);
}
