"""The input that Molpro repeats. A statement that is not known to be harmless joins the level."""

import re

from pes_data.programs.text import find
from pes_data.state import State

_HARMLESS = re.compile(
    r"\*\*\*.*|---|memory|file|punch|g?print|g?thresh|g?expec|g?direct|symmetry|nosym|(no)?orient|"
    r"angstroms?|ang|bohr|geomtyp|wf|int|maxit\w*|optg|freq\w*|thermo|forces?|pop|put|table|head|"
    r"title|text|show|save|start|orbital|orbprint|natorb|shift|accu\w*|matrop|load|mass|sym|"
    r"polarizability|individual|dm|do|enddo|if|endif|else|end|endz|coord|method|root|hessian|"
    r"active|inactive|step|numerical|analytical|grid\w*|noextra|iterations|diis|sort|digits|"
    r"cpmcscf|temp\w*|pressure|constraint|irc|data|nocheck|dma|property|procedure|format|plot"
)
# The output names these methods, so only their options are of interest.
_NAMED = re.compile(
    r"[ru]?(hf|ks|dft)(-scf)?|[ru]?(mp[234]|ccsd|qcisd|qci|bccd|cisd|dcsd)(\(t\))?(-f12[abc]?)?|"
    r"multi|casscf|mcscf|mrci|ci|fci"
)
_HARMLESS_OPTION = re.compile(r"(maxit\w*|thr\w*|accu\w*|energy|shift\w*|grid\w*|print)=.*|nocheck")
_CHANGING_VARIABLES = ("dkroll", "dkho", "dkhp")
_MULTIREFERENCE = re.compile(r"(df-)?(multi|casscf|mcscf|mrci\w*|rs[23]c?|ci)")

Statement = list[str]


def statements(text: str) -> list[Statement]:
    """Return the fields of each statement, without geometries and comments."""
    head = text[: text.find("program system molpro")].rpartition("\n")[0]
    head = head.partition("default implementation")[2].partition("\n")[2]
    head = re.split(r" *(?:commands +initialized|checking input)", head)[0]
    head = re.sub(r"(!|\*\*\*|variables initialized|including file).*", "", head)
    head = re.sub(r"geom\w* *= *(\{[^}]*\}?|\S+)", "", head)
    head = re.sub(r"basis *=? *\{([^}]*)\}?", _basis_statements, head)
    found = [re.sub(r" *= *", "=", part) for part in re.split(r"[;\n{}]", head)]
    return [fields for part in found if (fields := part.replace(",", " ").split())]


def details(source: list[Statement]) -> set[str]:
    has_active_space = is_multireference(source)
    found = set()
    for name, *options in source:
        if name == "set" or "=" in name:
            found |= {field for field in (name, *options) if field.startswith(_CHANGING_VARIABLES)}
        elif _NAMED.fullmatch(name):
            if re.match(r"[ru]?(ks|dft)", name):
                options = [option for option in options if "=" in option]  # not the functional
            found |= {option for option in options if not _HARMLESS_OPTION.fullmatch(option)}
        elif name in ("occ", "closed", "open") and not has_active_space:
            continue  # They choose the SCF's configuration, which differs between molecules.
        elif name != "basis" and not _HARMLESS.fullmatch(name):
            kept = [option for option in options if not _HARMLESS_OPTION.fullmatch(option)]
            found.add(" ".join([name, *kept]))
    return found - {"nosingl"}


def is_multireference(source: list[Statement]) -> bool:
    return any(_MULTIREFERENCE.fullmatch(fields[0]) for fields in source)


def stated_state(source: list[Statement], nuclear_charge: int | None) -> State:
    """Return the state that the last `wf` statements and variables ask for."""
    stated: dict[str, int] = {}
    for name, *options in source:
        fields = [name, *options]
        if name == "wf":
            in_order = zip(("nelec", "symmetry", "spin"), options)
            fields = [f"{key}={value}" for key, value in in_order if "=" not in value] + options
        for field in fields:
            if found := find(r"^(nelec|charge|spin)=([-+]?\d+)(\.0*)?$", field):
                stated[found[1]] = int(found[2])
                if found[1] == "nelec" and nuclear_charge is not None:
                    stated["charge"] = nuclear_charge - stated["nelec"]
    return State(stated.get("charge"), stated["spin"] + 1 if "spin" in stated else None)


def stated_masses(source: list[Statement]) -> dict[str, str]:
    """Return masses (u) by an atom's label or element."""
    fields = " ".join(field for name, *options in source if name == "mass" for field in options)
    return dict(re.findall(r"(\w+)=([\d.]+)", fields))


def _basis_statements(block: re.Match[str]) -> str:
    """Turn a basis block into one statement, without the default, which the output names."""
    body = re.split(r"\bset *[,=] *(?!orbital)", block[1])[0]  # Fitting sets follow.
    body = re.sub(r"default *[,=] *[^\s,;]+|set *[,=] *orbital", "", body)
    fields = re.findall(r"[^\s,;=]+", body)
    return f";with {' '.join(fields)};" if fields else ";"
