"""Input prompts, and the file that holds any adapter."""

from ugprompt.prompts.adapter import Adapter, Identity, InputPrompt
from ugprompt.prompts.class_tokens import ClassTokenPrompt
from ugprompt.prompts.feature_map import FeatureMap
from ugprompt.prompts.features import Features
from ugprompt.prompts.offset import OffsetPrompt
from ugprompt.prompts.tokens import TokenPrompt

INPUT_PROMPTS: list[type[InputPrompt]] = [
    Identity,
    TokenPrompt,
    OffsetPrompt,
    FeatureMap,
    ClassTokenPrompt,
]

__all__ = [
    "INPUT_PROMPTS",
    "Adapter",
    "ClassTokenPrompt",
    "FeatureMap",
    "Features",
    "Identity",
    "InputPrompt",
    "TokenPrompt",
]
