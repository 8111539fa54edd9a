"""What a user can say about a file that the file cannot say itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    add_reverse_edges: bool = Field(
        default=False, description="Add the reverse of every edge that lacks one."
    )
    classes: list[str] | None = Field(
        default=None,
        min_length=1,
        description="The labels in the file, in the order of the model's classes.",
    )
    features: list[str] | None = Field(
        default=None,
        min_length=1,
        description="The node columns or attributes that make up x, in order.",
    )
    label_column: str | list[str] | None = Field(
        default=None,
        description="The column or attribute with the labels; several for independent labels.",
    )
    id_column: str | None = Field(default=None, description="The column with node or molecule ids.")
    ignore: list[str] = Field(default=[], description="Columns, attributes or arrays to leave out.")
    decimal: Literal[".", ","] | None = Field(
        default=None,
        description="The decimal mark of a table whose numbers could be read either way.",
    )
    featurization: Literal["pyg", "ogb"] | None = Field(
        default=None,
        description="SMILES: whose `from_smiles` or `smiles2graph` the model was trained with.",
    )
    skip_invalid_smiles: bool = Field(
        default=False,
        description="SMILES: leave out rows that do not parse; the ids show which remain.",
    )
    use_node_attr: bool = Field(
        default=True,
        description="TUDataset: put the node attributes before the one-hot node labels.",
    )
    use_edge_attr: bool = Field(default=True, description="TUDataset: the same for edges.")


DEFAULT_OPTIONS = ReadOptions()
