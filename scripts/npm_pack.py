"""Makes the npm tarballs, in FOLDER/npm, from the four release archives in FOLDER."""

import argparse
import json
from pathlib import Path

import release
from release import CRATE, LAUNCHER, PLATFORMS, ROOT, VERSION, fail


def write(folder: Path, name: str, fields: dict[str, object], files: dict[str, bytes]) -> Path:
    manifest = {
        "name": name,
        "version": VERSION,
        "description": CRATE["description"],
        "license": CRATE["license"],
        # Trusted publishing compares this with the repository that the workflow runs in.
        "repository": {"type": "git", "url": f"git+{CRATE['repository']}.git"},
        **fields,
    }
    tarball = release.tarball_path(folder / "npm", name)
    release.write_tar(tarball, {**files, "package.json": release.json_file(manifest)}, prefix="package/")
    return tarball


def pack_launcher(folder: Path) -> Path:
    fields: dict[str, object] = {
        "bin": {"bib": "bib.cjs"},
        "engines": {"node": ">=18"},
        "optionalDependencies": {release.package_name(target): VERSION for target in PLATFORMS},
    }
    files = {name: (ROOT / "npm" / name).read_bytes() for name in ("bib.cjs", "README.md")}
    return write(folder, LAUNCHER, fields, files)


def pack_platform(folder: Path, target: str) -> Path:
    archive, hint = release.archive_path(folder, target), f"download all files of the release v{VERSION} again"
    for file in (archive, release.checksum_path(archive)):
        if not file.exists():
            fail(f"{file} is missing", hint)
    if release.checksum_path(archive).read_text() != release.checksum(archive):
        fail(f"{archive} does not match its checksum", hint)
    files = release.read_tar(archive)
    metadata = json.loads(files["release.json"])
    if metadata != {"version": VERSION, "commit": release.this_commit(), "platform": target}:
        fail(f"{archive} was not built from this commit for {target}: {metadata}", "check out the release's tag")

    system, processor = target.split("-")
    fields: dict[str, object] = {"os": [system], "cpu": [processor], "preferUnplugged": True}
    if system == "linux":
        fields["libc"] = ["glibc"]
    content = {"bin/bib": files["bib"], "release.json": files["release.json"]}
    return write(folder, release.package_name(target), fields, content)


def pack_all(folder: Path) -> list[Path]:
    return [*(pack_platform(folder, target) for target in PLATFORMS), pack_launcher(folder)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(*pack_all(parser.parse_args().folder), sep="\n")
