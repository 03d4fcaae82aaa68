"""The level of one Gaussian route, from its keywords and from what Gaussian prints for them."""

import re
from dataclasses import dataclass

from pes_data.programs.gaussian_route import CORRELATED, Route
from pes_data.programs.level import BROKEN_SYMMETRY, RESTRICTED_OPEN, Level, fingerprint
from pes_data.programs.text import REAL, Match, find, last_value, letters, values
from pes_data.xyz_syntax import number

SCF_ENERGY = rf"scf done: +e\((ro|r|u)?(\S+)\) *= *{REAL}"
_DOUBLE_HYBRID = rf"e2\(\S+\) *= *\S+ +e\((\S+)\) *= *{REAL}"
# Jobs that run an SCF on the way to something else, even when they name a known method too.
_COMPOUND = re.compile(
    r"counter.*|oniom.*|"
    r"(ro|r|u)?(cbs-.*|g[1-4](mp2)?(b3)?(\W.*)?|w1(u|bd|ro)?|cas.*|gvb.*|bd(\W.*)?)"
)
# With these, the energy in solution is not on the usual line.
_STATE_SPECIFIC = ("externalit", "statespecific", "correctedlr", "noneq", "selfcons")
_SOLVENT_MODELS = ("smd", "cpcm", "ipcm", "scipcm", "dipole", "pcm")
_SOLVENT_ALIASES = {"iefpcm": "pcm", "cosmo": "cpcm"}
_SPIN_BROKEN = 0.01  # <S²> of a singlet


@dataclass(frozen=True)
class Method:
    level: Level
    energy_line: str  # a pattern whose last group is the energy in hartree
    solvent: str
    unreadable: str  # a keyword whose energy cannot be read, if there is one


def asked_method(route: Route, text: str, is_singlet: bool, previous: Method | None) -> Method:
    """Return what `route` asks for. `text` is its output, and `previous` the route before it."""
    scf = find(SCF_ENERGY, text)
    name = scf[2] if scf else re.sub("^(ro|r|u)(?!ff)", "", route.model or _first(route.others))
    unknown = [word for word in route.others if not _is_spelling_of(word, name)]
    is_named = len(unknown) < len(route.others)
    if name != "hf" and route.model and not is_named:
        unknown.remove(route.model)  # a functional that Gaussian prints under another name

    unreadable = list(filter(_COMPOUND.fullmatch, route.others))
    unreadable += [f"scrf={option}" for option in _STATE_SPECIFIC if route.has("scrf", option)]
    line = SCF_ENERGY
    if route.excited:
        name = f"{route.excited} on {'ccsd' if route.excited == 'eom-ccsd' else name}"
        line = _excited_energy(route)
    elif route.correlated:
        name, line = CORRELATED[route.correlated]
    elif hybrid := find(_DOUBLE_HYBRID, text):
        name = hybrid[1]
        line = _DOUBLE_HYBRID
        unknown = [word for word in unknown if not _is_spelling_of(word, name)]
    elif name == "hf" and unknown and not is_named:
        unreadable.append(route.model or unknown[0])  # Hartree-Fock is only its first step.

    solvent = _solvent(route, text, previous)
    details = {*route.details, *unknown, *_printed_details(route, text), solvent}
    details.add(_reference(route, text, scf, is_singlet))
    level = Level("Gaussian", name, _basis(route, text), frozenset(details - {""}))
    if previous and route.has("genchk"):
        # Gaussian wrote this route itself, for frequencies, and left out what it remembers.
        level = previous.level
    return Method(level, line, solvent, _first(unreadable, ""))


def _first(words: list[str], default: str = "hf") -> str:
    return words[0] if words else default


def _is_spelling_of(word: str, method: str) -> bool:
    name = letters(method.replace("+hf", "3"))  # Gaussian 03 prints B3LYP as B+HF-LYP.
    return letters(word) in (name, "r" + name, "u" + name, "ro" + name)


def _excited_energy(route: Route) -> str:
    if route.excited == "cis(d)":
        heading = rf"correction to the cisingles state +{re.escape(route.root)}\n"
        return rf"{heading}(?:.*\n){{1,99}}?.*e\(cis\(d\)\)= *{REAL}"
    name = "eom" if route.excited == "eom-ccsd" else "(?:td|cis|rpa)"
    return rf"total energy, e\({name}\S*\) *= *{REAL}"


def _basis(route: Route, text: str) -> str:
    if standard := last_value(r"standard basis: (\S+)", text):
        return "" if standard == "dummy" else standard
    if not route.basis.startswith("gen"):
        # Spell it as Gaussian would have.
        basis = re.sub(r"^(6-.*g)\*\*$", r"\1(d,p)", route.basis.replace("def2-", "def2"))
        return re.sub(r"^(6-.*g)\*$", r"\1(d)", basis)
    # Only #P repeats the cards of a general basis.
    cards = values(r"centers: .*\n((?:(?! *centers:).*\n){1,200}?) *\*{4}\n", text)
    names = {card.strip() if card.count("\n") == 1 else fingerprint(card) for card in cards}
    return f"gen({' '.join(sorted(names))})" if names else "gen"


def _reference(route: Route, text: str, scf: Match | None, is_singlet: bool) -> str:
    """Name the reference, unless it is the usual one: R for closed shells and U for open ones."""
    kind = scf[1] if scf else ""
    if route.is_restricted_open or kind == "ro":
        return RESTRICTED_OPEN
    if kind != "u" or not is_singlet:
        return ""
    squares = values(rf"s\*\*2 before annihilation +{REAL}", text)
    is_broken = any(number(square) > _SPIN_BROKEN for square in squares)
    may_break = route.has("guess", "mix") or route.has("stable", "opt")
    return BROKEN_SYMMETRY if is_broken or may_break else ""


def _printed_details(route: Route, text: str) -> set[str]:
    details = set()
    if route.excited:
        details.add(f"excited state {route.root}")
    if route.has("pseudo") or route.basis == "genecp":
        names = set(route.options.get("pseudo", [])) - {"read", "cards"}
        details.add(" ".join(["ecp", *sorted(names)]))
    if route.has("charge"):
        charges = dict.fromkeys(values(r"^ *xyz=(.* q=.*)", text))
        details.add(f"point charges {fingerprint(' '.join(charges))}")
    if any(word.startswith("field") and "read" in word for word in route.others):
        details.add(f"field {fingerprint(last_value('electric field of(.*)', text))}")
    return details


def _solvent(route: Route, text: str, previous: Method | None) -> str:
    if not route.has("scrf"):
        return ""
    printed = find(rf"solvent +: (.+?), +eps *= *{REAL}", text)
    radii = last_value(r"atomic radii +: ([\w-]+)", text)
    if route.has("scrf", "check"):
        if previous:
            return previous.solvent
        model = "smd" if "smd" in radii else letters(last_value(r"^ model +: (\S+)", text))
        return f"{model}({printed[1]})" if printed else ""

    options = {_SOLVENT_ALIASES.get(option, option) for option in route.options["scrf"]}
    model = next((model for model in _SOLVENT_MODELS if model in options), "pcm")
    names = [option for option in options if option.startswith("solv")]
    name = printed[1] if printed else _first(names, "water").rpartition("=")[2]
    # A name with a comma, such as n,n-dimethylformamide, was parted into two options.
    rest = {own for own in options.difference(_SOLVENT_MODELS, names) if own not in name}
    if printed and "read" in rest:
        rest |= {f"eps={number(printed[2]):g}", f"radii={radii}"}
    return f"{model}({' '.join([name, *sorted(rest)])})"
