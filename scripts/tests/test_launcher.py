import os
import signal
import subprocess
import sys
import tarfile

import npm_pack
import release
from tests.support import Case

# Reports each SIGINT. It ends on SIGTERM, after a moment for any signal that was overtaken.
LISTENER = """exec python3 -u -c '
import signal, time
wanted = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
signal.alarm(60)
print("ready")
while signal.sigwait(wanted) == signal.SIGINT:
    print("interrupted")
time.sleep(0.1)
if signal.sigpending():
    print("interrupted")
'"""
ON_TERMINAL = "import os, sys; os.close(os.open(sys.argv[1], os.O_RDWR)); os.execvp(sys.argv[2], sys.argv[2:])"


class Launcher(Case):
    """As the installed Node.js runs it."""

    node: tuple[str, ...] = ("node",)

    def install(self, script: str) -> list[str]:
        self.make_release(script)
        target, modules = release.this_platform(), self.root / "node_modules"
        for name, tarball in {
            release.LAUNCHER: npm_pack.pack_launcher(self.dist),
            release.package_name(target): npm_pack.pack_platform(self.dist, target),
        }.items():
            with tarfile.open(tarball) as tar:
                tar.extractall(self.root, filter="data")
            (modules / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / "package").rename(modules / name)
        return [*self.node, str(modules / release.LAUNCHER / "bib.cjs")]

    def assert_interrupted_once(self, command: list[str], keyboard: int | None = None) -> None:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as launcher:
            assert launcher.stdout
            self.assertEqual(launcher.stdout.readline(), "ready\n")
            if keyboard is None:
                launcher.send_signal(signal.SIGINT)
            else:
                os.write(keyboard, b"\x03")
            self.assertEqual(launcher.stdout.readline(), "interrupted\n")
            launcher.terminate()
            self.assertEqual((launcher.stdout.read(), launcher.wait()), ("", 0))

    def test_arguments_input_and_the_exit_code_pass_through(self) -> None:
        command = [*self.install('printf "[%s]" "$@"; cat; exit 3'), "--version", "a b", "", "$HOME"]
        finished = subprocess.run(command, input="typed", capture_output=True, text=True, check=False)
        self.assertEqual(finished.stdout + finished.stderr, "[--version][a b][][$HOME]typed")
        self.assertEqual(finished.returncode, 3)

    def test_it_dies_of_the_signal_that_bib_died_of(self) -> None:
        self.assertEqual(subprocess.run(self.install("kill -TERM $$"), check=False).returncode, -signal.SIGTERM)

    def test_signals_for_the_launcher_reach_bib(self) -> None:
        self.assert_interrupted_once(self.install(LISTENER))

    def test_ctrl_c_arrives_once(self) -> None:
        keyboard, terminal = os.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        command = [sys.executable, "-c", ON_TERMINAL, os.ttyname(terminal), *self.install(LISTENER)]
        self.assert_interrupted_once(command, keyboard)

    def test_a_missing_platform_package_is_explained(self) -> None:
        command = self.install("")
        (self.root / "node_modules" / release.package_name(release.this_platform()) / "bin/bib").unlink()
        self.assert_fails(subprocess.run(command, capture_output=True, text=True, check=False), "--include=optional")


class LauncherWithoutExecve(Launcher):
    """As Node.js runs it before 22.15."""

    node = ("node", "--import=data:text/javascript,delete process.execve")
