"""The input that Psi4 repeats. An option that is not known to be harmless joins the level."""

import re
from dataclasses import dataclass

from pes_data.programs.level import BROKEN_SYMMETRY, FROZEN_CORE, fingerprint
from pes_data.programs.text import Match, find, scan

_OUTSIDE_QUOTES = r"""^(?:[^"'\n]|"[^"\n]*"|'[^'\n]*')*?"""
_CALL = (
    _OUTSIDE_QUOTES + r"(?:psi4\.|(?<![\w.]))"
    r"(?:energy|gradient|hessian|optimi[sz]e|opt|frequency|frequencies|freq|properties|property|prop)"
    r" *\( *(?:name *= *)?((?:[^()]|\([^()]*\))*+\))"
)
_MODULE = r"(?:(?:globals?|scf|optking|findif|detci|cc\w+|d?f?occ|dfmp2|fnocc|mcscf|dct) +)?"
_QUOTED = r"""["'](\w+)["']"""
_HARMLESS = re.compile(
    r"basis|reference|\w*convergence\w*|\w*maxiter\w*|\w*print\w*|guess(?!_mix)\w*|basis_guess|"
    r"df_scf_guess|\w*_type|df_basis_\w+|df_ints_io|\w*diis\w*|soscf\w*|damping_\w+|ints_tolerance|"
    r"screening|[ds]occ|dft_\w*(points|scheme|tolerance|grid\w*|block\w*)|qc_module|\w*cachelevel|"
    r"opt_\w+|\w*_g_\w+|step_type|full_hess_every|geom_\w+|intrafrag\w+|interfrag\w+|frag_\w+|"
    r"frozen_(distance|bend|dihedral|cartesian)|(fixed|ranged)_\w+|irc_\w+|hess\w+|points|"
    r"disp_size|fd_project|\w*restart|\w*write\w*|debug|sad_\w+|s_\w+|level_shift\w*|t|p|memory|"
    r"cubeprop\w+|cubic_grid\w+|scf_initial_accelerator|fail_on_maxiter|incfock\w*|save_jk|"
    r"stability_analysis|ao_basis|consecutive_backsteps|dynamic_level|nat_orbs_print|opdm|tpdm"
)
_HARMLESS_ARGUMENTS = (
    "return_wfn", "molecule", "dertype", "ref_gradient", "return_history", "engine", "properties",
    "irrep", "ref_wfn", "restart_file", "write_orbitals", "optimizer_keywords",
)  # fmt: skip
_OFF = ("false", "0", "off", "no", "none")


@dataclass(frozen=True)
class Request:
    """A call such as `energy("mp2")`, with the options that were in force."""

    method: str  # empty if it is not spelled out
    details: frozenset[str]


def requests(text: str) -> list[Request]:
    """Return what the input asks for, in order."""
    heading = find(r"==> input file <==\n-{70,}\n", text)
    if not heading:
        return []
    source = text[heading.end() : text.find("-" * 74, heading.end())]
    source = re.sub(r"#.*", "", source)
    options: dict[str, str] = {}
    found: list[Request] = []

    def set_block(block: Match) -> None:
        for line in block[1].splitlines():
            if fields := line.replace("=", " ").split():
                options[fields[0]] = "".join(fields[1:])

    def set_one(line: Match) -> None:
        options[line[1]] = "".join(line[2].split())

    def set_dictionary(block: Match) -> None:
        for key, value in re.findall(r"""["'](\w+)["'] *: *(\[[^\]]*\]|[^,\n]*)""", block[1]):
            options[key.rpartition("__")[2]] = "".join(value.split()).strip("\"'")

    def table(block: Match) -> None:
        options[f"{block[1]} block"] = fingerprint(block[2])

    def point_charge(line: Match) -> None:
        options["point charges"] = fingerprint(options.get("point charges", "") + line[0])

    def call(line: Match) -> None:
        name = re.match(r"""["']([^"']+)["'] *[,)]""", line[1])
        arguments = re.findall(r"(\w+) *= *([^,)]*)", line[1])
        extra = {f"{key}={value}" for key, value in arguments if key not in _HARMLESS_ARGUMENTS}
        if found and "ref_wfn" in line[1]:
            extra |= found[-1].details
        found.append(Request(name[1] if name else "", frozenset(_details(options) | extra)))

    scan(
        source,
        {
            r"^ *set\b *(?:\w+ *)?=? *\{([^{}]*)\}": set_block,
            rf"^ *set +{_MODULE}(\w+)[ =]+([^{{\s][^{{\n]*)$": set_one,
            r"set_(?:module_)?options *\([^{}()]*\{([^{}]*)\}": set_dictionary,
            rf"""set_global_option *\( *{_QUOTED} *, *["']?([^"')]*)""": set_one,
            rf"""set_local_option *\([^,]*, *{_QUOTED} *, *["']?([^"')]*)""": set_one,
            r"^ *(basis|pcm) *[\w=]* *\{((?:[^{}]|\{[^{}]*\})*+)\}": table,
            r"addcharge *\(.*": point_charge,
            _CALL: call,
        },
    )
    return found


def _details(options: dict[str, str]) -> set[str]:
    details = set()
    for key, value in options.items():
        if key == "freeze_core" and value in ("true", "1", "on", "yes"):
            details.add(FROZEN_CORE)
        elif (key, value) == ("stability_analysis", "follow"):
            details.add("stable")
        elif key in ("freeze_core", "guess_mix", "pcm", "perturb_h") and value in _OFF:
            continue
        elif key == "guess_mix":
            details.add(BROKEN_SYMMETRY)
        elif not _HARMLESS.fullmatch(key):
            details.add(f"{key}={value}")
    return details
