"""What the service tells users about a prompt: its report, its audit and its traffic."""

from core.reports.schema import Candidate, Level, Report

__all__ = ["Candidate", "Level", "Report"]
