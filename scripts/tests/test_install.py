import os
import shlex
import shutil
import subprocess

import release
from tests.support import Case

SCRIPT = (release.ROOT / "install.sh").read_text()


class Install(Case):
    def setUp(self) -> None:
        super().setUp()
        self.make_release()
        self.archive = release.archive_path(self.dist, release.this_platform())
        self.bib = self.root / ".local/bin/bib"
        self.bib.parent.mkdir(parents=True)
        self.bib.write_text("the old one")

    def install(self, script: str = SCRIPT, **variables: str) -> subprocess.CompletedProcess[str]:
        usual = {"PATH": f"{self.root}:{os.environ['PATH']}", "HOME": str(self.root)}
        environment = usual | {"BIB_DOWNLOAD_URL": self.dist.as_uri()} | variables
        return subprocess.run(["sh"], input=script, env=environment, capture_output=True, text=True, check=False)

    def stand_in_for(self, program: str, script: str) -> None:
        (self.root / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.root / program).chmod(0o755)

    def assert_changes_nothing(self, cause: str) -> None:
        self.assert_fails(self.install(), cause)
        self.assertEqual([file.read_text() for file in self.bib.parent.iterdir()], ["the old one"])

    def test_it_replaces_bib_and_leaves_nothing_else(self) -> None:
        self.assertIn("to your PATH", self.install().stdout)
        self.assertEqual(release.output(self.bib), f"bib for {release.this_platform()}")
        self.assertEqual(list(self.bib.parent.iterdir()), [self.bib])

    def test_each_platform_gets_its_own_archive_in_the_folder_asked_for(self) -> None:
        machines = ["Darwin arm64", "Darwin x86_64", "Linux aarch64", "Linux x86_64"]
        for target, (system, processor) in zip(release.PLATFORMS, map(str.split, machines), strict=True):
            self.stand_in_for("uname", f'[ "$1" = -s ] && echo {system} || echo {processor}')
            self.install(INSTALL_DIR=str(self.root / "new/folder"))
            self.assertEqual(release.output(self.root / "new/folder/bib"), f"bib for {target}")

    def test_the_version_chooses_the_address(self) -> None:
        self.stand_in_for("curl", "exit 22")
        for version, path in {"": "latest/download", "1.2.3": "download/v1.2.3", "v1.2.3": "download/v1.2.3"}.items():
            finished = self.install(BIB_DOWNLOAD_URL="", BIB_VERSION=version)
            self.assert_fails(finished, f"{release.CRATE['repository']}/releases/{path}/{self.archive.name}")

    def test_a_download_cut_short_changes_nothing(self) -> None:
        self.archive.write_bytes(self.archive.read_bytes()[:-10])
        self.assert_changes_nothing("does not match")

    def test_an_empty_checksum_changes_nothing(self) -> None:
        release.checksum_path(self.archive).write_text("")
        self.assert_changes_nothing("does not match")

    def test_a_missing_archive_changes_nothing(self) -> None:
        self.archive.unlink()
        self.assert_changes_nothing("could not download")

    def test_a_bib_that_does_not_run_changes_nothing(self) -> None:
        self.make_release("exit 127")
        self.assert_changes_nothing("does not run here")

    def test_an_unknown_platform_changes_nothing(self) -> None:
        self.stand_in_for("uname", "echo Plan9")
        self.assert_changes_nothing("no release for Plan9")

    def test_a_script_that_arrives_in_part_changes_nothing(self) -> None:
        self.install(SCRIPT[: SCRIPT.index("Installed %s")])
        self.assertEqual(self.bib.read_text(), "the old one")

    def test_the_action_installs_its_own_version_for_later_steps(self) -> None:
        script = f"sh {shlex.quote(str(release.ROOT / 'scripts/action-install.sh'))}"
        path_file = self.root / "path"
        runner = {"PATH": f"{self.root}:{os.defpath}", "RUNNER_TEMP": str(self.root), "GITHUB_PATH": str(path_file)}
        self.install(script, **runner)
        self.assertIn("bib for", release.output(f"{path_file.read_text().strip()}/bib"))

        shutil.rmtree(self.root / "bib")
        self.stand_in_for("curl", "exit 22")
        self.assert_fails(self.install(script, BIB_DOWNLOAD_URL="", **runner), f"/download/v{release.VERSION}/")
