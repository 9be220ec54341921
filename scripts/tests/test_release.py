import subprocess
import sys

import archive
import npm_pack
import release
from tests.support import Case


class Release(Case):
    def test_another_library_or_a_newer_glibc_is_noticed(self) -> None:
        headers = "NEEDED  libc.so.6\nNEEDED  libssl.so.3\n 02 GLIBC_2.2.5\n 03 GLIBC_2.17\n 04 GLIBC_2.34\n"
        self.assertEqual(archive.unportable(headers, "2.17"), ["libssl.so.3", "glibc 2.34"])

    def test_only_the_crates_version_may_be_tagged(self) -> None:
        for tag, code in {f"v{release.VERSION}": 0, "v0.0.1": 1, "main": 1}.items():
            command = [sys.executable, str(release.ROOT / "scripts/check_tag.py"), tag]
            self.assertEqual(subprocess.run(command, capture_output=True, check=False).returncode, code)

    def test_a_damaged_foreign_or_missing_archive_is_not_packed(self) -> None:
        path = archive.write(self.dist, "linux-x64", b"", "0" * 40)
        self.assertRaisesRegex(SystemExit, "not built from this commit", npm_pack.pack_platform, self.dist, "linux-x64")
        path.write_bytes(b"damaged")
        self.assertRaisesRegex(SystemExit, "checksum", npm_pack.pack_platform, self.dist, "linux-x64")
        self.assertRaisesRegex(SystemExit, "is missing", npm_pack.pack_all, self.dist)
