"""Uploads as programs: checkpoints, stacks, probes, and the check of graphs against a model."""

from core.models.architecture import Architecture
from core.models.conform import conform
from core.models.loading import load_model
from core.models.stack import from_state_dict
from ugprompt.program.schema import Preprocessing

__all__ = ["Architecture", "Preprocessing", "conform", "from_state_dict", "load_model"]
