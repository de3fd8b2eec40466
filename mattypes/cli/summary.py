"""The result of `mattypes solve`, and its text form."""

from dataclasses import dataclass


@dataclass
class Summary:
    """The fields are the keys of `mattypes solve -json`, which docs/command-line.md explains."""

    matrix: str
    rows: int
    columns: int
    entries: int
    type: str
    ranks: int
    device: str
    rhs: str
    ksp_type: str
    pc_type: str
    rtol: float
    atol: float
    converged: bool
    reason: str
    pc_failure: str | None
    steps: int
    true_residual: float
    rhs_norm: float
    matrix_rank: int | None
    seconds: dict[str, float]
    norm_type: str
    residual_norms: list[float]

    @property
    def solver(self) -> str:
        return f"{self.ksp_type} with preconditioner {self.pc_type}"

    @property
    def full_reason(self) -> str:
        if self.reason.startswith("CONVERGED") and not self.converged:
            return f"{self.reason}, but x = 0 is as good"
        return f"{self.reason} ({self.pc_failure})" if self.pc_failure else self.reason


@dataclass
class AutomaticSummary(Summary):
    """Of a solve whose method `solvers.solve` has chosen."""

    why: str
    factors: str | None
    failures: list[dict[str, str]]

    @property
    def solver(self) -> str:
        return self.pc_type if self.ksp_type == "preonly" else super().solver


def format_summary(summary: Summary) -> str:
    rows, columns, residual = summary.rows, summary.columns, summary.true_residual
    relative = f" ({residual / summary.rhs_norm:.3e} of |b|)" if summary.rhs_norm else ""
    times = "read {read:.3f} s, set-up {set_up:.3f} s, solve {solve:.3f} s"
    lines = {
        "matrix": f"{summary.matrix}: {rows:,} x {columns:,}, {summary.entries:,} entries",
        "type": f"{summary.type} on {summary.ranks} rank{'s' * (summary.ranks > 1)}",
        "right-hand side": summary.rhs,
        "solver": summary.solver,
        "reason": summary.full_reason,
        "steps": summary.steps,
        "true residual": f"{residual:.3e}{relative}",
        "times": times.format(**summary.seconds),
        "device": summary.device,
    }
    if summary.matrix_rank is not None:
        lines["rank"] = f"{summary.matrix_rank:,} of {min(rows, columns):,}"
    table = list(lines.items())
    if isinstance(summary, AutomaticSummary):
        table.append(("chosen as", summary.why))
        table += [("factors", summary.factors)] if summary.factors else []
        table += [("gave up", "{method}: {cause}".format(**each)) for each in summary.failures]
    return "\n".join(f"{label:<17}{value}" for label, value in table)
