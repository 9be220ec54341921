"""Makes the release archive for this machine's platform from a built bib, with its checksum."""

import argparse
import re
from pathlib import Path

import release
from release import VERSION, fail, output

GLIBC_LIBRARY = re.compile(r"(lib(c|m|dl|rt|util|pthread)|ld-linux[\w-]*)\.so\.\d")


def unportable(headers: str, oldest_glibc: str) -> list[str]:
    """What a program needs beyond the oldest glibc, going by the output of `objdump --private-headers`."""

    def parts(version: str) -> list[int]:
        return [int(part) for part in version.split(".")]

    libraries = [name for name in re.findall(r"NEEDED\s+(\S+)", headers) if not GLIBC_LIBRARY.fullmatch(name)]
    versions = re.findall(r"GLIBC_([\d.]+)", headers)
    return libraries + [f"glibc {version}" for version in versions if parts(version) > parts(oldest_glibc)]


def write(folder: Path, target: str, program: bytes, commit: str) -> Path:
    archive = release.archive_path(folder, target)
    metadata = release.json_file({"version": VERSION, "commit": commit, "platform": target})
    release.write_tar(archive, {"bib": program, "release.json": metadata})
    release.checksum_path(archive).write_text(release.checksum(archive))
    return archive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--glibc", help="refuse a program that needs a newer glibc, or any other library")
    arguments = parser.parse_args()
    program, commit = arguments.program.resolve(), release.this_commit()

    if (said := output(program, "version")) != f"bib {VERSION} ({commit[:12]})":
        fail(f"{program} is `{said}`, but the checkout is {VERSION} at {commit[:12]}", "run `make dist`")
    if arguments.glibc and (needs := unportable(output("objdump", "--private-headers", program), arguments.glibc)):
        fail(f"{program} needs {', '.join(needs)}", "link that statically, or do without it")
    print(write(arguments.folder, release.this_platform(), program.read_bytes(), commit))


if __name__ == "__main__":
    main()
