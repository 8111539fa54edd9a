"""Shift tools, and the experiments of the UGPrompt and GraphPrompt papers."""
