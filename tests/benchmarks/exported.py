"""Exported Fortran, one geometry at a time, beside a peer.

    python tests/benchmarks/exported.py MODEL [PROGRAM]

MODEL is the order-7 fit to H3O2⁻. PROGRAM is as for polynomial.py.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from yardstick import measured, row

DRIVER = """
double precision x(15), e, g(15), a, b, c
x = [0d0,0d0,1.2d0, 0d0,0d0,-1.2d0, 0d0,.1d0,0d0, .9d0,0d0,1.5d0, 0d0,.9d0,-1.5d0]
call cpu_time(a)
do i = 1, 200000; x(1) = i*1d-7; call pes_energy(x, e); end do
call cpu_time(b)
do i = 1, 200000; x(1) = i*1d-7; call pes_gradient(x, e, g); end do
call cpu_time(c)
print *, (b - a)/200000, (c - b)/200000
end
"""
with tempfile.TemporaryDirectory() as folder:
    measured("pes", "export", sys.argv[1], "--to", "fortran", "-o", folder)
    Path(folder, "main.f90").write_text(DRIVER)
    subprocess.run(
        ["gfortran", "-O2", "-march=native", "pes.f90", "main.f90"], cwd=folder, check=True
    )
    ours = list(map(float, subprocess.check_output([f"{folder}/a.out"]).split()))
print("µs:", *(f"{1e6 * each:.2f}" for each in ours))
for name, own, other, target in zip(
    ("Energy", "Gradient"),
    ours,
    subprocess.check_output(sys.argv[2:]).split() if sys.argv[2:] else (),
    (3, 25),
):
    row(f"{name}, times as fast as the peer", float(other) / own, f"≥ {target}")
