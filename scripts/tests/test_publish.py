import os
import subprocess
import sys
import threading

import npm_pack
import release
from npm_publish import PACKAGES
from release import LAUNCHER
from tests.registry import Registry
from tests.support import Case


class Publish(Case):
    def setUp(self) -> None:
        super().setUp()
        self.registry = self.enterContext(Registry())
        threading.Thread(target=self.registry.serve_forever).start()
        self.addCleanup(self.registry.shutdown)
        address = self.registry.address
        (self.root / ".npmrc").write_text(f"{address}:_authToken=simulated\naudit=false\nupdate-notifier=false\n")
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(self.root), "npm_config_registry": f"http:{address}"}
        self.make_release()
        npm_pack.pack_all(self.dist)

    def start(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.root, env=self.variables, capture_output=True, text=True, check=False)

    def publish(self, *flags: str) -> subprocess.CompletedProcess[str]:
        return self.start(sys.executable, str(release.ROOT / "scripts/npm_publish.py"), "dist/npm", *flags)

    def test_nothing_is_uploaded_unless_asked(self) -> None:
        self.assertEqual(self.publish().stdout.count("would publish"), 5)
        self.assertEqual(self.registry.packages, {})

    def test_an_interrupted_release_is_finished_by_a_second_run_and_then_installs(self) -> None:
        self.registry.refusals.add(("PUT", PACKAGES[2]))
        self.assert_fails(self.publish("--publish"), "could not publish")
        self.assertEqual(list(self.registry.packages), PACKAGES[:2])

        self.registry.refusals.clear()
        npm_pack.pack_all(self.dist)
        self.assertEqual(self.publish("--publish").stdout.count("already published"), 2)
        self.assertEqual(list(self.registry.packages)[4:], [LAUNCHER])

        self.start("npm", "install", "--global", "--prefix=global", LAUNCHER)
        self.assertEqual(release.output(self.root / "global/bin/bib"), f"bib for {release.this_platform()}")
        self.assertEqual(len(list(self.root.glob("global/lib/**/bin/bib"))), 1)

    def test_a_conflict_in_the_last_package_stops_the_first_upload(self) -> None:
        version = {"name": LAUNCHER, "version": release.VERSION, "dist": {"integrity": "sha512-other"}}
        tags, versions = {"latest": release.VERSION}, {release.VERSION: version}
        self.registry.packages[LAUNCHER] = {"name": LAUNCHER, "dist-tags": tags, "versions": versions}
        self.assert_fails(self.publish("--publish"), "published with other content")
        self.assertEqual(list(self.registry.packages), [LAUNCHER])

    def test_a_package_with_only_older_versions_is_no_conflict(self) -> None:
        version = {"name": LAUNCHER, "version": "0.1.0", "dist": {"integrity": "sha512-other"}}
        tags, versions = {"latest": "0.1.0"}, {"0.1.0": version}
        self.registry.packages[LAUNCHER] = {"name": LAUNCHER, "dist-tags": tags, "versions": versions}
        self.assertEqual(self.publish().stdout.count("would publish"), 5)

    def test_a_failed_look_up_is_not_taken_for_a_free_version(self) -> None:
        self.registry.refusals.add(("GET", PACKAGES[0]))
        self.assert_fails(self.publish("--publish"), "could not tell")
        self.assertEqual(self.registry.packages, {})
