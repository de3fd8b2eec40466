// The kernels of staleness.py, with a thread for each entry or node.
#include "scalar.cuh"

constexpr int FULL_WEIGHT = 255;

__device__ inline int in_a_byte(float weight) { return int(weight * FULL_WEIGHT + 0.5f); }

extern "C" __global__ void record_weights(int size, const float* weights, unsigned char* recorded) {
    const int entry = own_element();
    if (entry < size) recorded[entry] = in_a_byte(weights[entry]);
}

extern "C" __global__ void record_logarithms(int count, const double* positive, float* recorded) {
    const int node = own_element();
    if (node < count) recorded[node] = log(positive[node]);
}

extern "C" __global__ void count_changed_weights(int size, double threshold, double factor, const float* weights,
                                                 const unsigned char* recorded, int* changes) {
    const int entry = own_element();
    if (entry >= size) return;
    const int now = in_a_byte(weights[entry]), before = recorded[entry];
    const int larger = max(now, before), smaller = min(now, before);
    if (larger >= threshold * FULL_WEIGHT && larger > factor * (smaller + 1)) atomicAdd(changes, 1);
}

extern "C" __global__ void count_changed_nodes(int count, double factor, const double* now, const float* before,
                                               int* changes) {
    const int node = own_element();
    if (node < count && fabs(log(now[node]) - before[node]) > log(factor)) atomicAdd(changes, 1);
}
