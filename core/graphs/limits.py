"""How much one upload or request may hold."""

from dataclasses import dataclass

from ugprompt.errors import LimitError

MIB = 1 << 20


@dataclass(frozen=True)
class GraphLimits:
    graphs: int = 2_000_000
    nodes: int = 30_000_000
    edges: int = 100_000_000
    features: int = 100_000
    feature_values: int = 1_000_000_000  # the entries of a dense x, or those that a sparse x stores
    unpacked_bytes: int = 4096 * MIB
    # One-hot features deflate about 100-fold, and a run of zeros 1,000-fold.
    compression_ratio: int = 500
    archive_members: int = 1_000_000  # a .pt file has one for each tensor
    json_values: int = 100_000_000  # each costs tens of bytes while it is parsed
    table_cells: int = 400_000_000
    json_depth: int = 32
    name_characters: int = 2_000  # of an id, a name, a label or a SMILES

    def check(self, limit: str, amount: int) -> None:
        allowed = getattr(self, limit)
        if amount > allowed:
            what = limit.replace("_", " ")
            raise LimitError(f"The input is past the limit on {what}: {amount:,} > {allowed:,}.")

    def check_unpacked(self, unpacked_bytes: int, packed_bytes: int) -> None:
        self.check("unpacked_bytes", unpacked_bytes)
        if unpacked_bytes > 256 * MIB:  # anything smaller is harmless, however well it packs
            self.check("compression_ratio", unpacked_bytes // max(packed_bytes, 1))


DEFAULT_LIMITS = GraphLimits()
