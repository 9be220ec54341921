"""Installs this machine's release archive in each way that users do, offline and outside the checkout.

Each installation must name this commit, and take an issue to a pull request on the tests' fakes.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import npm_pack
import release
from release import ROOT, VERSION, fail, output


def install_each_way(dist: Path, tarballs: list[Path], scratch: Path) -> dict[str, list[str | Path]]:
    """Returns the command that starts each installation."""
    variables = {"BIB_DOWNLOAD_URL": dist.as_uri(), "INSTALL_DIR": str(scratch / "bin")}
    subprocess.run(["sh"], input=(ROOT / "install.sh").read_bytes(), env=os.environ | variables, check=True)
    offline = ["--offline", "--ignore-scripts", "--no-audit", "--no-fund", f"--cache={scratch / 'cache'}"]
    output("npm", "install", "--global", f"--prefix={scratch / 'global'}", *offline, *tarballs)
    packages = [f"--package={tarball}" for tarball in tarballs]
    return {
        "install.sh": [scratch / "bin/bib"],
        "npm install -g": [scratch / "global/bin/bib"],
        "npx": ["npx", "--yes", *offline, *packages, "bib"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dist", type=Path, help="the folder that holds the archive")
    parser.add_argument("demo", type=Path, help="the built `demo` example")
    arguments = parser.parse_args()
    dist, demo = arguments.dist.resolve(), arguments.demo.resolve()
    if not shutil.which("npm"):
        fail("npm is not installed", "install Node.js 18 or later")
    tarballs = [npm_pack.pack_platform(dist, release.this_platform()), npm_pack.pack_launcher(dist)]

    with tempfile.TemporaryDirectory(prefix="bib-smoke-") as scratch:
        os.chdir(scratch)
        for way, bib in install_each_way(dist, tarballs, Path(scratch)).items():
            said = output(*bib, "version")
            print(f"{way}: {said}", flush=True)
            if said != f"bib {VERSION} ({release.this_commit()[:12]})":
                fail(f"{way} installed another bib", "run `make smoke`")
            if subprocess.run([demo, "--smoke", *bib], check=False).returncode:
                fail(f"the bib from {way} opened no pull request", "its output is above")


if __name__ == "__main__":
    main()
