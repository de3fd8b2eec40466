// The scalars of a solve, and its stop test: the twin of state.py.
#pragma once
#include "wide.cuh"

enum Reason {
    CONVERGED_RTOL = 2,
    CONVERGED_ATOL = 3,
    CONVERGED_HAPPY_BREAKDOWN = 7,
    DIVERGED_DTOL = -4,
    DIVERGED_BREAKDOWN = -5,
    DIVERGED_INDEFINITE_PC = -8,
    DIVERGED_NANORINF = -9,
    DIVERGED_INDEFINITE_MAT = -10,
};

enum Norm { NONE, PRECONDITIONED, UNPRECONDITIONED, NATURAL };

constexpr int HISTORY = 128;

struct State {
    Wide alpha, beta, rho, omega, curvature;
    double threshold, absolute, divergence, norm, cycle_norm, alignment;
    int reason, steps, recorded, column, norm_type, min_steps, max_steps, last_reason;
    unsigned arrived;
    double norms[HISTORY];

    __device__ void stop(int why) {
        if (!reason) reason = why;
    }

    template <typename T>
    __device__ bool check(T value) {
        if (!is_finite(value)) stop(DIVERGED_NANORINF);
        return !reason;
    }

    __device__ void record(double residual) {
        if (!check(residual)) return;
        const bool is_last = steps >= max_steps, counts = steps >= min_steps;
        if (is_last && last_reason > 0) reason = last_reason;
        else if (counts && residual <= threshold) reason = residual < absolute ? CONVERGED_ATOL : CONVERGED_RTOL;
        else if (counts && residual >= divergence) reason = DIVERGED_DTOL;
        else if (is_last) reason = last_reason;
        recorded = steps + 1;
        norm = norms[steps % HISTORY] = residual;
    }
};
