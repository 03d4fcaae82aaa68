"""The input that ORCA repeats. A keyword that is not known to be harmless joins the level."""

import re
from collections.abc import Iterator

from pes_data.programs.level import BROKEN_SYMMETRY, RESTRICTED_OPEN, Level, fingerprint
from pes_data.programs.text import find, last_value, values
from pes_data.state import State

_HARMLESS_WORD = re.compile(
    r"(?!oo)(\w*opt(ts|h)?|opt\w*)|engrad|numgrad|\w*freq|sp|energy|pal\d+|\w*print\w*|\w*conv|"
    r"(sloppy|loose|medium|normal|strong|tight|verytight|extreme|nr|so|noso|direct)scf|scfconv\d+|"
    r"\w*file|bohrs|angs|moread|(no)?autostart|keep\w*|\w*pop|(no)?usesym(metry)?|(no)?k?diis|"
    r"(no)?trah|(no)?damp|(no)?lshift|direct|nbo|npa|nmr|irc|md|scants|(\w+-)?neb(-\w+)?|aim|uno|"
    r"uco|(no)?(mulliken|loewdin|mayer|hirshfeld)|chelpg|pmodel|patom|hueckel|hcore|mass2016|"
    r"[ru](hf|ks)|ro(hf|ks)|dft|(no)?prop(file)?|anhess|numhess"
)
_BEYOND_SCF = re.compile(r"mp\d|ccs?d|cc[23]|cisd|cepa|cpf|cas|nevpt|adc|mrci|hf-3c")
_METHOD_BLOCKS = {"casscf", "mrci", "rocis", "autoci"}
_HARMLESS_BLOCKS = (
    "pal", "maxcore", "output", "geom", "freq", "irc", "neb", "md", "plots", "moinp", "base",
    "elprop", "eprnmr", "nbo", "loc", "paras", "coords", "chelpg", "mtr", "vpt2", "sym",
    "symmetry", "id", "cclib",
)  # fmt: skip
_HARMLESS_KEY = re.compile(
    r"max(iter|core|dim|disk|intmem)|\w*print.*|\w*tol\w*|\w*conv\w*|cnv\w*|guess\w*|moinp|"
    r"(auto)?trah\w*|autostart|\w*diis\w*|soscf\w*|nr(maxit|start)|damp\w*|l?shift\w*|erroff|"
    r"directresetfreq|thresh|tcut|from|read|intname|scfmode|stab\w*|hftyp|runtyp|density|natorbs|dont?os?|nto\w*|"
    r"orbstep|switch\w*|nprocs|doquad|dohighermoments|keep\w*|trafostep|actorbs|"
    r"dodbfilter|dostore\w+|\w*nattransorb"
)
# These blocks find several excited states, of which the output names the one in the energy.
_SPECTRA = ("tddft", "cis", "mdci")
_SPECTRUM_KEYS = ("nroots", "triplets", "dotriplet")
_SPECTRUM_DEFAULTS = (("tda", "true"), ("dosoc", "false"), ("steomsoc", "false"))
_GEOMETRY = r"^ *\* *(?:xyz|int|gzmt|pdb)\w* +([-+]?\d+) +(\d+)"


def echoed_input(text: str) -> str:
    """Return the lines of the input without their numbers and comments."""
    lines = values(r"^\| *\d+> ?(.*)", text)
    source = "".join(re.sub(r"#[^#]*#?", " ", line) + "\n" for line in lines)
    # Inputs that are printed one after the other are several jobs too.
    inputs = re.split(r"\*+end of input\*+", source)
    return "\n$new_job\n".join(part for part in inputs if part.strip())


def stated_state(source: str) -> State:
    if found := find(_GEOMETRY, source):
        return State(int(found[1]), int(found[2]))
    coordinates = dict(_blocks(source)).get("coords", "")
    charge = last_value(r"\bcharge[ =]+([-+]?\d+)", coordinates)
    multiplicity = last_value(r"\bmult[ =]+(\d+)", coordinates)
    return State(int(charge) if charge else None, int(multiplicity) if multiplicity else None)


def active_multiplicity(source: str) -> int | None:
    """Return the one multiplicity of a CASSCF calculation, which replaces that of its SCF."""
    stated = last_value(r"\bmult[ =]+(\d+)\b(?! *,)", dict(_blocks(source)).get("casscf", ""))
    return int(stated) if stated else None


def cartesian_lines(source: str) -> list[str]:
    block = find(r"^ *\* *xyz +[-+]?\d+ +\d+.*\n([^*]*)\*", source)
    return [line for line in block[1].splitlines() if line.strip()] if block else []


def keywords(source: str) -> set[str]:
    return set(" ".join(values(r"^ *!(.*)", source)).replace("!", " ").split())


def asked_level(source: str, is_hartree_fock: bool) -> Level:
    """Return the level of one job's input. Only the output shows that its SCF is Hartree-Fock."""
    asked = keywords(source)
    words = {word for word in asked if not _HARMLESS_WORD.fullmatch(word)}
    details = set(_block_details(source))
    if any(map(_BEYOND_SCF.search, words)) or _METHOD_BLOCKS & set(dict(_blocks(source))):
        words.discard("hf")
    elif is_hartree_fock:
        words.add("hf")
    if asked & {"rohf", "roks"} or find(r"hftyp[ =]+ro(hf|ks)", source):
        details.add(RESTRICTED_OPEN)
    if find(r"stabrestartuhfifunstable +true|guessmix", source):
        details.add(BROKEN_SYMMETRY)
    if charges := [line for line in cartesian_lines(source) if re.match(r" *(q |\w+ *>)", line)]:
        details.add(f"point charges {fingerprint(' '.join(charges))}")
    # An atom's own basis or core potential.
    for line in values(r"^ *([a-z]{1,2} .*\d +(?:new|add|del)(?:gto|ecp).*)", source):
        element, _, _, _, *rest = line.split()
        details.add(" ".join([element, *rest]))
    return Level("ORCA", " ".join(sorted(words)), details=frozenset(details))


def _blocks(source: str) -> list[tuple[str, str]]:
    """Return each block's name and text, up to the next block, keyword line or geometry."""
    return re.findall(r"% *(\w+)((?:[^%\n]|\n(?! *[!*]))*+)", source)


def _block_details(source: str) -> Iterator[str]:
    settings: dict[str, set[str]] = {}
    for name, body in _blocks(source):
        for key, value in _settings(body):
            if name not in _HARMLESS_BLOCKS and not _is_harmless(name, key, value):
                settings.setdefault(name, set()).add(f"{key}={value}".rstrip("="))
        if name in _METHOD_BLOCKS:
            settings.setdefault(name, set())
    for name, own in settings.items():
        yield " ".join([f"%{name}", *sorted(own)])


def _is_harmless(block: str, key: str, value: str) -> bool:
    if block in _SPECTRA and key in _SPECTRUM_KEYS:
        return True
    if block in _SPECTRA and (key, value) in _SPECTRUM_DEFAULTS:
        return True
    if key == "iroot":
        return block in ("tddft", "cis")
    if block == "casscf" and (key, value) == ("nroots", "1"):
        return True
    if block == "casscf" and key == "mult":
        return "," not in value
    return bool(_HARMLESS_KEY.fullmatch(key))


def _settings(body: str) -> list[tuple[str, str]]:
    """Part a block into keys and values. A value is one word, and any numbers or names after it."""
    settings = []
    for line in re.split(r"[\n;]|\bend\b", re.sub(r"\[[^\]\n]*\]", _unspaced, body)):
        words = re.findall(r'"[^"]*"|[^\s=,]+', line)
        own: list[list[str]] = []
        for word in words:
            if own and (len(own[-1]) == 1 or not word[0].isalpha()):
                own[-1].append(word.strip('"'))
            else:
                own.append([word.strip('"')])
        settings += [(key, ",".join(rest)) for key, *rest in own]
    return settings


def _unspaced(match: re.Match[str]) -> str:
    return match[0].replace(" ", "")
