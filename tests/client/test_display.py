from html import escape

from ugprompt.display import Table, to_text
from ugprompt.report import Candidate

HOSTILE = "<script>alert(1)</script> [red]x[/red] \x1b[2J"


def with_hostile_text(report):
    candidates = [Candidate(name=HOSTILE, kept=True, reason="Another reason.")]
    return report.model_copy(update={"reason": HOSTILE, "candidates": candidates})


def test_users_text_stays_text_in_a_notebook(job):
    report = with_hostile_text(job.report)
    html = report._repr_html_()
    assert html in job.model_copy(update={"report": report})._repr_html_()
    assert html.count(escape(HOSTILE)) == 2
    assert "<script>" not in html


def test_users_text_stays_text_in_a_terminal(job):
    text = str(with_hostile_text(job.report))
    assert text.count("[red]x[/red] \\x1b[2J") == 2
    assert "\x1b" not in text


def test_ids_stay_whole_in_a_table_that_is_too_wide():
    ids = [f"prompt_{digit * 30}" for digit in "12345"]
    assert to_text([Table(list("abcde"), [ids])]).split()[5:] == ids
