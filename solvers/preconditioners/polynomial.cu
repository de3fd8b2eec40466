// The kernel of polynomial.py, with one thread for each element.
#include "update.cuh"

extern "C" __global__ void relax(int size, Update update) {
    if (own_element() < size) update.store(own_element(), Scalar{});
}
