import numpy as np
import pytest
from rdkit import Chem

from pes_data import InputError, UnstatedError
from pes_sample.proteins import read_protein
from pes_sample.structures import Structure


@pytest.mark.parametrize(
    ("smiles", "multiplicity"),
    {
        "O=O": 3,
        "[O][O]": 3,
        "[CH]": 2,
        "[C]": 3,
        "[CH2]": 3,
        "[N]": 4,
        "F[C]F": 1,
        "[CH3]": 2,
        "[O-][O]": 2,
        "[C-]#[O+]": 1,
    }.items(),
)
def test_smiles_give_the_ground_state(smiles, multiplicity):
    assert Structure.of(smiles).molecule.multiplicity == multiplicity


@pytest.mark.parametrize("smiles", ["[CH2]C[CH2]", "[OH+]", "Cl[Fe]Cl"])
def test_an_unknown_pairing_is_asked_for(smiles):
    structure = Structure.of(smiles)
    with pytest.raises(UnstatedError):
        _ = structure.molecule
    assert Structure(smiles, structure.mol, 3).molecule.multiplicity == 3


def test_frames_of_a_pdb_file(tmp_path):
    mol = Chem.AddHs(Chem.MolFromSequence("GA"))
    mol = Chem.RemoveHs(Structure("GA", mol).placed(Structure("GA", mol).embedded(1)[0]))
    atoms = "".join(
        line for line in Chem.MolToPDBBlock(mol).splitlines(True) if line.startswith("ATOM")
    )
    (tmp_path / "one.pdb").write_text(atoms)
    (tmp_path / "two.pdb").write_text(2 * (atoms + "END\n"))
    (tmp_path / "run-on.pdb").write_text(2 * atoms)
    one, two = (read_protein(tmp_path / name).mol for name in ("one.pdb", "two.pdb"))
    assert Chem.MolToSmiles(one) == Chem.MolToSmiles(two)
    np.testing.assert_array_equal(*(m.GetConformer().GetPositions() for m in (one, two)))
    with pytest.raises(InputError, match="separated by END"):
        read_protein(tmp_path / "run-on.pdb")
