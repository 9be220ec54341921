"""Publishes the five npm tarballs in FOLDER. It is safe to repeat, and without --publish it uploads nothing."""

import argparse
import base64
import hashlib
import json
import subprocess
from pathlib import Path

import release
from release import LAUNCHER, PLATFORMS, VERSION, fail

# The launcher is last, so that nobody can install it before the package that it needs.
PACKAGES = [*map(release.package_name, PLATFORMS), LAUNCHER]


def integrity(tarball: Path) -> str:
    return f"sha512-{base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()}"


def published_integrity(package: str) -> str | None:
    """None only if the registry says that it has no such version."""
    command = ["npm", "view", f"{package}@{VERSION}", "dist", "--json", "--prefer-online"]
    reply = subprocess.run(command, capture_output=True, text=True, check=False)
    found = json.loads(reply.stdout or "{}")
    if reply.returncode == 0 and "integrity" in found:
        return str(found["integrity"])
    if found.get("error", {}).get("code") == "E404":
        return None
    fail(f"could not tell whether {package}@{VERSION} is published: {reply.stderr.strip()}", "run this again")


def unpublished(folder: Path) -> list[Path]:
    """Looks at every package before the first upload, so that a conflict leaves no release half made."""
    tarballs = []
    for package in PACKAGES:
        tarball = release.tarball_path(folder, package)
        if not tarball.exists():
            fail(f"{tarball} is missing", "run scripts/npm_pack.py first")
        published = published_integrity(package)
        if published is None:
            tarballs.append(tarball)
        elif published == integrity(tarball):
            print(f"already published: {tarball.name}")
        else:
            fail(f"{package}@{VERSION} is published with other content", "release a new version")
    return tarballs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    options = ["--access", "public", "--tag", "next" if "-" in VERSION else "latest"]
    for tarball in unpublished(arguments.folder.resolve()):
        print(f"{'publishing' if arguments.publish else 'would publish'}: {tarball.name}", flush=True)
        if arguments.publish and subprocess.run(["npm", "publish", tarball, *options], check=False).returncode:
            fail(f"could not publish {tarball.name}", "run this again; what was uploaded is skipped")


if __name__ == "__main__":
    main()
