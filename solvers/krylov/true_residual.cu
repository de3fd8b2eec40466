// The twins of true_residual.py's sweeps.
#include "frame.cuh"

__device__ inline Wide square(double factor, Scalar a) {
    const Wide own = scaled(factor, widen(a));
    return conjugate(own) * own;
}

SWEEP add_squares(Frame frame, const Scalar* b, const Scalar* r, double factor, const Scalar* pinned,
                  const Scalar* weights, const Scalar* u, const Scalar* v) {
    Wide sums[4]{};
    const auto visit = [&](int i) {
        const Scalar weight = weights ? weights[i] : Scalar{1};
        const Wide of_r = square(factor, r[i]);
        sums[0] = sums[0] + square(factor, b[i]);
        const bool is_pinned = pinned && !is_zero(widen(pinned[i]));
        sums[1] = sums[1] + (is_pinned ? Wide{} : of_r);
        if (u) sums[2] = sums[2] + inner(weight * u[i], weight * v[i]);
        if (is_pinned) sums[3] = sums[3] + of_r;
    };
    if (!add_up<BACKWARDS>(frame, sums, visit)) return;
    State& state = *frame.state;
    state.alpha = sums[0];
    state.beta = sums[1];
    state.rho = sums[2];
    state.omega = sums[3];
}

SWEEP take_random_part(Frame frame, Scalar* part, const Scalar* x) {
    for_each<FORWARDS>(frame, [&](int i) {
        const unsigned bits = (i + 1u) * 0x9E3779B1u;
        part[i] = Scalar(scaled(0.25 + bits / (0x1p33 + 1), widen(x[i])));
    });
}
