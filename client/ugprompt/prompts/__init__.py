"""Input prompts, and the file that holds any adapter."""

from ugprompt.prompts.adapter import Adapter, Identity, InputPrompt
from ugprompt.prompts.features import Features
from ugprompt.prompts.tokens import TokenPrompt

INPUT_PROMPTS: list[type[InputPrompt]] = [
    Identity,
    TokenPrompt,
]

__all__ = ["INPUT_PROMPTS", "Adapter", "Features", "Identity", "InputPrompt", "TokenPrompt"]
