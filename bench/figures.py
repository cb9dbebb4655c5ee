"""The results of speed.py, as a Markdown table and an SVG chart."""

from __future__ import annotations

from dataclasses import dataclass

from workloads import Workload


@dataclass(frozen=True)
class Timing:
    us_per_step: float
    test_accuracy: float


@dataclass(frozen=True)
class Row:
    workload: Workload
    ours: Timing
    torch: Timing
    jax: Timing
    blas: Timing  # Our time when the system's BLAS takes every matmul that it can.
    avx2: Timing | None  # Our time with the AVX2 kernels, on a machine that has wider ones.
    best_ratio: float  # The ratio of each side's fastest run, which other work disturbed least.

    @property
    def fastest_peer(self) -> Timing:
        return min(self.torch, self.jax, key=lambda timing: timing.us_per_step)

    @property
    def ratio(self) -> float:
        return self.fastest_peer.us_per_step / self.ours.us_per_step


def table(rows: list[Row], gflops: float) -> str:
    with_avx2 = all(row.avx2 for row in rows)
    head = ["workload", "PyTorch", "JAX", "dense at peak", "ane-train", "ratio"]
    head += ["ratio of best runs", "accuracy, ours / peer's", "with BLAS"]
    head += (["with AVX2 only"] if with_avx2 else [])
    lines = [head, ["---"] + ["--:"] * (len(head) - 1)]
    for row in rows:
        at_peak = row.workload.flops / gflops / 1e3
        times = (row.torch.us_per_step, row.jax.us_per_step, at_peak, row.ours.us_per_step)
        cells = [f"`{row.workload.name}`", *(f"{time:,.0f}" for time in times)]
        cells.append(f"**{row.ratio:.2f}×**")
        cells.append(f"{row.best_ratio:.2f}×")
        cells.append(f"{row.ours.test_accuracy:.1%} / {row.fastest_peer.test_accuracy:.1%}")
        cells.append(f"{row.blas.us_per_step:,.0f}")
        if with_avx2 and row.avx2:
            cells.append(f"{row.avx2.us_per_step:,.0f}")
        lines.append(cells)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def chart(rows: list[Row]) -> str:
    width, left, top, pitch = 720, 120, 48, 26
    bottom = top + pitch * len(rows)
    unit = (width - left - 60) / max(1.0, *(row.ratio for row in rows))
    title = "Training steps a second on the CPU, over those of the faster of PyTorch and JAX"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 34}" role="img"'
        ' font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="16" y="26" font-size="15" font-weight="600">{title}</text>',
    ]
    for index, row in enumerate(rows):
        y, length = top + pitch * index, row.ratio * unit
        parts += [
            f'<text x="{left - 10}" y="{y + 14}" text-anchor="end">{row.workload.name}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.1f}" height="18" fill="#5b9bd5"/>',
            f'<text x="{left + length + 6:.1f}" y="{y + 14}">{row.ratio:.1f}×</text>',
        ]
    level = f"{left + unit:.1f}"
    parts += [
        f'<path d="M{level} {top - 6}V{bottom}" stroke="#1f2328" stroke-dasharray="4 3"/>',
        f'<text x="{level}" y="{bottom + 16}" text-anchor="middle">the faster peer</text>',
        "</svg>",
    ]
    return "\n".join(parts) + "\n"
