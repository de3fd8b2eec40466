// The twins of precision.py's sweeps. Scalar is double.
#include "../krylov/frame.cuh"

SWEEP take_length(Frame frame, const Scalar* x) {
    Wide sums[1]{};
    if (add_up<FORWARDS, 4>(frame, sums, [&](int i) { sums[0] = sums[0] + inner(x[i], x[i]); }))
        frame.state->norm = is_zero(sums[0]) ? 1 : root(sums[0]);
}

SWEEP narrow(Frame frame, float* single, const double* x) {
    const double factor = 1 / frame.state->norm;
    for_each<BACKWARDS>(frame, [&](int i) { single[i] = factor * x[i]; });
}

SWEEP restore(Frame frame, double* y, const float* single, double factor) {
    factor *= frame.state->norm;
    for_each<BACKWARDS>(frame, [&](int i) { y[i] = factor * single[i]; });
}
