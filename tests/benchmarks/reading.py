"""Reading 100,000 frames beside ASE, and converting a million."""

import gzip
import tempfile
import time
from pathlib import Path

import ase.io
from yardstick import DATA, measured, row

from pes_data import read

text = (DATA / "ethanol-rmd17" / "train.xyz").read_bytes()
with tempfile.TemporaryDirectory() as name:
    folder, packed = Path(name), gzip.compress(text)
    (folder / "million.xyz.gz").write_bytes(packed * 1000)
    row(
        "A million frames to HDF5, peak MB",
        measured("pes", "convert", folder / "million.xyz.gz", "-o", folder / "a.h5")[2],
        "< 1000",
    )
    (folder / "a.xyz").write_bytes(text * 100)
    (folder / "a.xyz.gz").write_bytes(packed * 100)
    start = time.process_time()
    count = len(read(folder / "a.xyz.gz"))
    ours = time.process_time() - start
    assert sum(1 for _ in ase.io.iread(folder / "a.xyz")) == count
    row(
        f"100,000 gzipped frames ({ours:.1f} s), times as fast as ASE",
        (time.process_time() - start - ours) / ours,
        "≥ 5",
    )
