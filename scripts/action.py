"""The GitHub Action's work: runs `bib once` until nothing is left to do, and writes the job's summary.

It never reads the event that started the workflow. bib asks GitHub what there is to do and whom to trust, whereas
passing an event's issue as `--issue` would vouch for whoever wrote it.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Outcome(NamedTuple):
    issue: int
    status: str
    url: str


def take_input(name: str) -> str:
    """Also removes it from the environment, since it may hold a secret."""
    return os.environ.pop(f"INPUT_{name}", "").strip()


def write_settings(folder: Path) -> Path:
    try:
        settings = json.loads(take_input("SETTINGS") or "{}")
    except ValueError as error:
        sys.exit(f"::error::`settings` is not valid JSON: {error}")
    if not isinstance(settings, dict):
        sys.exit("::error::`settings` must be a JSON object")
    client_id, key = take_input("APP_CLIENT_ID"), take_input("APP_PRIVATE_KEY")
    if bool(client_id) != bool(key):
        sys.exit("::error::`app-client-id` and `app-private-key` are needed together; is the secret set?")
    if key:
        (folder / "app.pem").write_text(f"{key}\n")
        settings.setdefault("github", {})["app"] = {"client_id": client_id, "private_key_file": "app.pem"}
    file = folder / "settings.json"
    file.write_text(json.dumps(settings, indent=2))
    return file


def work(settings: Path, limit: int) -> Iterator[Outcome]:
    command = ["bib", "once", "--config", str(settings), os.environ["GITHUB_REPOSITORY"]]
    bib: subprocess.Popen[bytes] | None = None
    is_cancelled = False

    # A cancelled run signals this process alone, and bib needs the signal to release its claim.
    def cancel(number: int, _frame: object) -> None:
        nonlocal is_cancelled
        is_cancelled = True
        if bib:
            bib.send_signal(number)

    signal.signal(signal.SIGINT, cancel)
    signal.signal(signal.SIGTERM, cancel)
    for _ in range(limit):
        if is_cancelled:
            return
        # The log shares a stream with the lines that fence it in, so that the runner sees them in order.
        bib = subprocess.Popen(command, cwd=settings.parent, stdout=subprocess.PIPE, stderr=sys.stdout)
        line = bib.communicate()[0]
        if bib.returncode:
            sys.exit(1)
        report = json.loads(line)
        if report["status"] == "idle":
            return
        yield Outcome(report["issue"], report["status"], report.get("url", ""))


def summary(outcomes: list[Outcome], has_failed: bool) -> str:
    issues = f"{os.environ['GITHUB_SERVER_URL']}/{os.environ['GITHUB_REPOSITORY']}/issues"
    rows = [f"| [#{issue}]({issues}/{issue}) | {status} | {url} |" for issue, status, url in outcomes]
    parts = ["### bib"]
    if rows:
        parts.append("\n".join(["| Issue | Status | Pull request |", "|---|---|---|", *rows]))
    if has_failed:
        parts.append("bib stopped with an error. The end of the log gives the cause and the remedy.")
    elif not rows:
        parts.append("No work was done.")
    return "\n\n".join(parts) + "\n"


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a") as file:
        file.write(text)


def main() -> None:
    limit = take_input("LIMIT")
    if not limit.isdecimal() or int(limit) == 0:
        sys.exit("::error::`limit` must be a whole number above 0")
    outcomes: list[Outcome] = []
    has_failed = True
    with tempfile.TemporaryDirectory(dir=os.environ["RUNNER_TEMP"]) as folder:
        settings = write_settings(Path(folder))
        # The log quotes issues and agents, and the runner would obey workflow commands in their text.
        fence = secrets.token_hex()
        print(f"::stop-commands::{fence}", flush=True)
        try:
            outcomes.extend(work(settings, int(limit)))
            has_failed = False
        finally:
            print(f"\n::{fence}::", flush=True)
            append("GITHUB_STEP_SUMMARY", summary(outcomes, has_failed))
            append("GITHUB_OUTPUT", f"results={json.dumps([outcome._asdict() for outcome in outcomes])}\n")


if __name__ == "__main__":
    main()
