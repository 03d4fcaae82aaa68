#!/bin/sh
# The energy of a spring along z. It counts its runs, and hangs on long bonds while "slow" exists.
here=$(dirname "$0")
echo run >> "$here/runs"
if [ -e "$here/slow" ] && awk 'NR == 2 { exit $4 < 1.25 }' input.inp; then sleep 60; fi
printf "2\nlength_unit=angstrom energy_unit=eV "
awk 'NR == 2 { printf "energy=%.10f\nH 0 0 0\nH 0 0 %s\n", 5 * ($4 - 1) ^ 2, $4 }' input.inp
