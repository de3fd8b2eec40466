// The twins of true_residual.py's sweeps.
#include "frame.cuh"

__device__ inline Wide square(double factor, Scalar a) {
    const Wide own = scaled(factor, widen(a));
    return conjugate(own) * own;
}

SWEEP add_squares(Frame frame, const Scalar* b, const Scalar* r, double factor, const Scalar* weights,
                  const Scalar* u, const Scalar* v) {
    Wide sums[3]{};
    const auto visit = [&](int i) {
        const Scalar weight = weights ? weights[i] : Scalar{1};
        sums[0] = sums[0] + square(factor, b[i]);
        sums[1] = sums[1] + square(factor, r[i]);
        if (u) sums[2] = sums[2] + inner(weight * u[i], weight * v[i]);
    };
    if (!add_up<BACKWARDS>(frame, sums, visit)) return;
    State& state = *frame.state;
    state.alpha = sums[0];
    state.beta = sums[1];
    state.rho = sums[2];
}

SWEEP take_random_part(Frame frame, Scalar* part, const Scalar* x) {
    for_each<FORWARDS>(frame, [&](int i) {
        const unsigned bits = (i + 1u) * 0x9E3779B1u;
        part[i] = Scalar(scaled(0.25 + bits / (0x1p33 + 1), widen(x[i])));
    });
}
