"""What the service tells users about a prompt: its report, its audit and its traffic."""

from ugprompt.report import Candidate, Level, Report

__all__ = ["Candidate", "Level", "Report"]
