"""What the release scripts share: the project's names, and archives whose bytes depend on their content alone."""

import gzip
import hashlib
import io
import json
import platform
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
CRATE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
VERSION: str = CRATE["version"]
LAUNCHER = "@brokkai/issue-bot"
# As Node.js spells them.
PLATFORMS = ("darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64")


def fail(message: str, hint: str) -> NoReturn:
    sys.exit(f"error: {message}\n\nhint: {hint}")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def this_platform() -> str:
    return f"{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"


def this_commit() -> str:
    return output("git", "-C", ROOT, "rev-parse", "HEAD")


def archive_path(folder: Path, target: str) -> Path:
    """The name has no version in it, so that install.sh can ask for the latest."""
    return folder / f"bib-{target}.tar.gz"


def checksum_path(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.sha256")


def checksum(archive: Path) -> str:
    """In the form that `sha256sum --check` reads."""
    return f"{hashlib.sha256(archive.read_bytes()).hexdigest()}  {archive.name}\n"


def package_name(target: str) -> str:
    return f"{LAUNCHER}-{target}"


def tarball_path(folder: Path, package: str) -> Path:
    return folder / f"{package.removeprefix('@').replace('/', '-')}-{VERSION}.tgz"


def json_file(value: object) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()


def write_tar(path: Path, files: Mapping[str, bytes], prefix: str = "") -> None:
    """Adds the licence. It records no times or owners, so a repeated upload can be recognised by its hash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.GzipFile(path, "wb", mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in sorted({**files, "LICENSE": (ROOT / "LICENSE").read_bytes()}.items()):
            entry = tarfile.TarInfo(prefix + name)
            entry.size, entry.mode = len(content), 0o755 if Path(name).stem == "bib" else 0o644
            tar.addfile(entry, io.BytesIO(content))


def read_tar(path: Path) -> dict[str, bytes]:
    with tarfile.open(path) as tar:
        return {entry.name: file.read() for entry in tar if (file := tar.extractfile(entry))}
