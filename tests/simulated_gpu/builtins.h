// What CUDA C++ has built in, for a host compiler. scheduler.cpp runs the threads.
#pragma once
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS  // The C++ library's math.h would treble the compile time.
#include <math.h>

namespace simulator {

struct Index {
    unsigned x, y, z;
};

using Word = unsigned long long;

// Runs `body(closure)` once for each thread of the grid.
void run_grid(unsigned blocks, unsigned threads, void (*body)(void*), void* closure);
void wait_for_block();
// Waits for the warp, and returns the value that each lane gave, or 0 for a lane that gave none.
const Word* exchange(Word value);

template <typename To, typename From>
To bits_as(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

struct Reader {
    const char* buffer;
    unsigned long offset;

    template <typename T>
    T next() {
        offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
        alignas(T) char copy[sizeof(T)] = {};
        if (buffer) __builtin_memcpy(copy, buffer + offset - sizeof(T), sizeof(T));
        return *reinterpret_cast<T*>(copy);
    }
};

template <typename... Parameters>
struct Launch {
    // Braces evaluate a constructor's arguments from left to right, which a call does not.
    Launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, Parameters... values) {
        auto body = [&] { kernel(values...); };
        run_grid(blocks, threads, [](void* f) { (*static_cast<decltype(body)*>(f))(); }, &body);
    }
};

// Returns the size of the kernel's parameters. It launches only if the buffer has that size.
template <typename... Parameters>
unsigned long launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                     const char* buffer, unsigned long size) {
    Reader measure{}, reader{buffer};
    (measure.next<Parameters>(), ...);
    if (measure.offset == size)
        Launch<Parameters...>{kernel, blocks, threads, reader.next<Parameters>()...};
    return measure.offset;
}

}  // namespace simulator

extern simulator::Index threadIdx, blockIdx, blockDim, gridDim;

#define __CUDA_ARCH__ 900
#define __global__ __attribute__((visibility("hidden")))
#define __device__
#define __host__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // Blocks run one after another.

struct alignas(8) int2 {
    int x, y;
};
struct alignas(16) int4 {
    int x, y, z, w;
};
struct alignas(16) double2 {
    double x, y;
};

inline void __syncthreads() { simulator::wait_for_block(); }
inline int __syncthreads_or(int vote) {
    static int result;
    __syncthreads();
    result = 0;
    __syncthreads();
    result |= vote;
    __syncthreads();
    return result;
}
inline void __syncwarp(unsigned = ~0u) { simulator::exchange(0); }
inline void __threadfence() {}
inline void __nanosleep(unsigned) {}

template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
    using namespace simulator;
    return bits_as<T>(exchange(bits_as<Word>(value))[lane & 31]);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
    const simulator::Word* votes = simulator::exchange(vote);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; ++lane) ballot |= unsigned(votes[lane]) << lane;
    return ballot & mask;
}

template <typename T, typename U>
T atomicAdd(T* address, U value) {
    const T old = *address;
    *address = old + value;
    return old;
}

template <typename T, typename U, typename V>
T atomicCAS(T* address, U expected, V value) {
    const T old = *address;
    if (old == T(expected)) *address = value;
    return old;
}

inline unsigned atomicInc(unsigned* address, unsigned last) {
    const unsigned old = *address;
    *address = old >= last ? 0 : old + 1;
    return old;
}

template <typename T> T __ldg(const T* address) { return *address; }
template <typename T> T __ldcg(const T* address) { return *address; }
template <typename T> T __ldcs(const T* address) { return *address; }
template <typename T, typename U> auto min(T a, U b) { return b < a || a != a ? +b : +a; }
template <typename T, typename U> auto max(T a, U b) { return b > a || a != a ? +b : +a; }

inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline unsigned __float_as_uint(float a) { return simulator::bits_as<unsigned>(a); }
inline long long __double_as_longlong(double a) { return simulator::bits_as<long long>(a); }
inline double __longlong_as_double(long long a) { return simulator::bits_as<double>(a); }
