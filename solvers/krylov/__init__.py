"""Krylov methods. Each is a schedule of sweeps over vectors, and one driver runs them all."""
