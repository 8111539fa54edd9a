"""The `ugprompt` command. Commands import what they need as they run, so that --help is quick."""

import sys

import typer

from ugprompt.cli import stored, work

JOB_FAILED, REFUSED, NO_SERVICE = 1, 3, 4

cli = typer.Typer(
    help="Adapts a frozen GNN on the service at UGPROMPT_URL, with the key in UGPROMPT_API_KEY.",
    epilog=f"Exit codes: 0 done, {JOB_FAILED} the job failed or was cancelled, 2 wrong usage, "
    f"{REFUSED} the input was refused, {NO_SERVICE} the service is unreachable or at fault.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
cli.add_typer(work.commands)
cli.add_typer(stored.commands)


def main() -> None:
    try:
        cli()
    except Exception as error:
        if (code := _exit_code(error)) is None:
            raise
        from ugprompt.display import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(code)


def _exit_code(error: Exception) -> int | None:
    from ugprompt import InputError, JobError, ServiceError

    if isinstance(error, JobError):
        return JOB_FAILED
    if isinstance(error, ServiceError):
        return REFUSED if error.refused else NO_SERVICE
    return REFUSED if isinstance(error, InputError | OSError) else None
