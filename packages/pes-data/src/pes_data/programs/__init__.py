"""Outputs of quantum chemistry programs, recognised by their content."""

import re
from collections.abc import Callable

from pes_data.programs import cfour, gaussian, molpro, orca, psi4, turbomole
from pes_data.programs.job import Job

Parser = Callable[[str], Job]
HEAD = 30_000  # characters in which a program names itself
_SIGNATURES: dict[str, Parser] = {
    r"Entering Gaussian System|Gaussian, Inc\.": gaussian.read_output,
    r"\*\s+O\s+R\s+C\s+A\s+\*": orca.read_output,
    r"#\s+The current total energy in Eh": orca.read_engrad,
    r"PROGRAM SYSTEM MOLPRO": molpro.read_output,
    r"Psi4: An Open-Source": psi4.read_output,
    r"CFOUR Coupled-Cluster techniques|CFOUR Control Parameters": cfour.read_output,
    r"\A\s*\$grad": turbomole.read_gradient,
    r"TURBOMOLE (rev\. )?V\d": turbomole.read_output,
}


def parser_for(head: str) -> Parser | None:
    return next((parse for mark, parse in _SIGNATURES.items() if re.search(mark, head, re.I)), None)
