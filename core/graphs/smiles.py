"""Molecules from SMILES, featurized as PyG's `from_smiles` or OGB's `smiles2graph` does."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from core.graphs.graphs import offsets
from core.graphs.table import Table
from ugprompt.errors import InputError

SMILES_COLUMNS = ("smiles", "canonical_smiles", "isomeric_smiles", "mol")
_ID_COLUMNS = ("id", "molecule_id", "mol_id", "compound_id", "cid", "name")
_OTHER = "misc"  # where a vocabulary has it, this takes every value that is not listed
_FLAG = (False, True)
_OGB_ATOM = (
    (*range(1, 119), _OTHER),
    ("CHI_UNSPECIFIED", "CHI_TETRAHEDRAL_CW", "CHI_TETRAHEDRAL_CCW", "CHI_OTHER", _OTHER),
    (*range(11), _OTHER),
    (*range(-5, 6), _OTHER),
    (*range(9), _OTHER),
    (*range(5), _OTHER),
    ("SP", "SP2", "SP3", "SP3D", "SP3D2", _OTHER),
    _FLAG,
    _FLAG,
)
_OGB_BOND = (
    ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC", _OTHER),
    ("STEREONONE", "STEREOZ", "STEREOE", "STEREOCIS", "STEREOTRANS", "STEREOANY"),
    _FLAG,
)


def smiles_arrays(table: Table) -> dict[str, Any]:
    options = table.options
    smiles = table.text(table.require(SMILES_COLUMNS)).to_pylist()
    table.limits.check("graphs", len(smiles))
    table.limits.check("name_characters", max(map(len, smiles), default=0))
    id_column = table.require([options.id_column]) if options.id_column else table.find(_ID_COLUMNS)
    ids = smiles if id_column is None else table.text(id_column).to_pylist()
    labels = table.label_columns()
    if options.label_column and not labels:
        raise InputError(f"{table.name} has no label_column {options.label_column!r}.")
    arrays, kept = _featurize(smiles, table)
    arrays["graph_ids"] = [ids[row] or smiles[row] for row in kept]
    if labels:
        arrays["y"] = table.labels(labels)[kept]
    return arrays | ({"class_names": labels} if len(labels) > 1 else {})


class _Kinds(dict[tuple[Any, ...], int]):
    """Numbers each kind of atom or bond on first sight, so that it is featurized only once."""

    def __init__(self, vocabularies: Iterable[Sequence[Any]]) -> None:
        self._vocabularies = list(vocabularies)
        self._features: list[list[int]] = []

    def __missing__(self, kind: tuple[Any, ...]) -> int:
        features = []
        for value, known in zip(kind, self._vocabularies, strict=True):
            value = getattr(value, "name", value)
            if value not in known and _OTHER not in known:
                raise ValueError(f"the featurization has no code for {value}")
            features.append(known.index(value if value in known else _OTHER))
        self._features.append(features)
        self[kind] = len(self)
        return self[kind]

    def features(self, numbers: Sequence[int]) -> np.ndarray:
        table = np.array(self._features, dtype=np.float32).reshape(-1, len(self._vocabularies))
        return table[np.asarray(numbers)]


def _vocabularies(featurization: str | None) -> tuple[_Kinds, _Kinds]:
    if featurization is None:
        # Both have nine columns, so a wrong guess would give wrong scores without a sign.
        raise InputError(
            'Set the option featurization to "pyg" if the model was trained on PyG\'s from_smiles '
            'or MoleculeNet, or to "ogb" if on OGB\'s smiles2graph or an ogbg-mol data set.',
            "featurization_required",
        )
    if featurization == "ogb":
        return _Kinds(_OGB_ATOM), _Kinds(_OGB_BOND)
    from torch_geometric.utils.smiles import e_map, x_map

    return _Kinds(x_map.values()), _Kinds(e_map.values())


def _featurize(smiles: list[str], table: Table) -> tuple[dict[str, Any], list[int]]:
    """The arrays, and the rows that they stand for."""
    try:
        from rdkit import Chem, rdBase
    except ImportError:
        raise InputError(
            'This server reads no SMILES: install it with the extra "molecules".', "missing_extra"
        ) from None
    atom_kinds, bond_kinds = _vocabularies(table.options.featurization)
    atoms, bonds, ends = array("i"), array("i"), array("q")
    kept, sizes, faults = [], [], []
    with rdBase.BlockLogs():
        for row, text in enumerate(smiles):
            try:
                found = _describe(Chem.MolFromSmiles(text), len(atoms), atom_kinds, bond_kinds)
            except (ValueError, RuntimeError) as error:
                faults.append(f"{table.place(row)} ({text[:60]!r}: {error})")
                continue
            for gathered, values in zip((atoms, bonds, ends), found, strict=True):
                gathered.extend(values)
            kept.append(row)
            sizes.append(len(found[0]))
            table.limits.check("nodes", len(atoms))
    if faults and not (table.options.skip_invalid_smiles and kept):
        raise InputError(
            f"{len(faults)} of {len(smiles)} SMILES cannot be read: {'; '.join(faults[:20])}. Mend "
            "them, or set the option skip_invalid_smiles.",
            "invalid_smiles",
        )
    if not kept:
        raise InputError(f"{table.name} holds no molecules.")
    pairs = np.asarray(ends).reshape(-1, 2)
    edge_index = np.stack([pairs.ravel(), pairs[:, ::-1].ravel()])
    edge_attr = np.repeat(bond_kinds.features(bonds), 2, axis=0)
    if table.options.featurization == "pyg":
        order = np.argsort(edge_index[0] * len(atoms) + edge_index[1])
        edge_index, edge_attr = edge_index.take(order, axis=1), edge_attr[order]
    arrays = {"x": atom_kinds.features(atoms), "ptr": offsets(sizes)}
    return arrays | {"edge_index": edge_index, "edge_attr": edge_attr}, kept


def _describe(
    molecule: Any, start: int, atom_kinds: _Kinds, bond_kinds: _Kinds
) -> tuple[list[int], list[int], list[int]]:
    """The kinds of its atoms and bonds, and the bonds' ends counted from `start`."""
    if molecule is None or not molecule.GetNumAtoms():
        raise ValueError("RDKit finds no molecule in it")
    # By index: RDKit's own iterators are several times slower.
    atoms = [
        atom_kinds[
            atom.GetAtomicNum(),
            atom.GetChiralTag(),
            atom.GetTotalDegree(),
            atom.GetFormalCharge(),
            atom.GetTotalNumHs(),
            atom.GetNumRadicalElectrons(),
            atom.GetHybridization(),
            atom.GetIsAromatic(),
            atom.IsInRing(),
        ]
        for atom in map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    ]
    bonds: list[int] = []
    ends: list[int] = []
    for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
        bonds.append(bond_kinds[bond.GetBondType(), bond.GetStereo(), bond.GetIsConjugated()])
        ends += start + bond.GetBeginAtomIdx(), start + bond.GetEndAtomIdx()
    return atoms, bonds, ends
