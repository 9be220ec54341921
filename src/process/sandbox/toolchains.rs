//! Opens the operator's toolchains, wherever they are installed, and nothing that merely lies near them.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::environment::{Variables, holds_secret};
use super::policy::{Level, Policy, entries, real_path};

/// Version managers: the variable that names the folder, and its usual place in the home folder. The variable
/// is set for confined programs, whose own home is elsewhere.
const MANAGERS: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NODENV_ROOT", ".nodenv"),
    ("GOENV_ROOT", ".goenv"),
    ("NVM_DIR", ".nvm"),
    ("FNM_DIR", ".local/share/fnm"),
    ("VOLTA_HOME", ".volta"),
    ("PNPM_HOME", ".local/share/pnpm"),
    ("SDKMAN_DIR", ".sdkman"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("ELAN_HOME", ".elan"),
    ("DOTNET_ROOT", ".dotnet"),
];

/// Variables that name a toolchain which has no usual place.
const ROOTS: &[&str] = &["JAVA_HOME", "GOROOT", "ANDROID_HOME", "ANDROID_SDK_ROOT", "MAVEN_HOME", "GRADLE_HOME"];

/// More in the home folder that holds only programs.
const IN_HOME: &[&str] = &[".local/lib", ".local/include", ".local/libexec", ".ghcup", ".jdks", UV_PYTHONS];

pub const UV_PYTHONS: &str = ".local/share/uv/python";

/// A folder with `bin` and one of these in it is an installation, and is opened whole.
const INSTALLED: &[&str] =
    &["pyvenv.cfg", "conda-meta", "lib/node_modules", "lib/rustlib", "lib/modules", "pkg/tool", "bin/m2.conf"];

/// Of any other folder with `bin` in it, only these are opened, unless it is somebody's project.
const PARTS: &[&str] = &["lib", "lib64", "libexec", "include"];

/// Never opened as part of a toolchain.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    "credentials", "credentials.toml", "credentials.json", "auth.json", ".netrc", ".env", ".git-credentials",
    ".pypirc", "corefx", "etc/conda/tokens",
];

/// Settings that are closed when they hold a password or a token.
const SETTINGS: &[&str] = &[".npmrc", "etc/npmrc", ".condarc", "pip.conf", ".git/config", "conda-meta/state"];

/// A folder on `PATH` with more in it than this is no folder of tools.
const MAX_LOOSE_FILES: usize = 200;

pub struct Toolchains<'a> {
    policy: &'a mut Policy,
    home: &'a Path,
    /// Folders that no toolchain may take in: the home folder, the checkout, the workspace, shared ones.
    guarded: &'a [PathBuf],
    seen: HashSet<PathBuf>,
}

impl<'a> Toolchains<'a> {
    pub fn new(policy: &'a mut Policy, home: &'a Path, guarded: &'a [PathBuf]) -> Self {
        Self { policy, home, guarded, seen: HashSet::new() }
    }

    /// Opens the known toolchains, and returns the variables that lead to them.
    pub fn open_known(&mut self, variables: &Variables) -> Variables {
        let mut pointers = Variables::new();
        for (name, usual) in MANAGERS {
            let folder = variables.get(OsStr::new(name)).map_or_else(|| self.home.join(usual), PathBuf::from);
            if self.open_whole(&folder) {
                pointers.insert(name.into(), folder.into());
            }
        }
        let named = ROOTS.iter().filter_map(|name| variables.get(OsStr::new(name))).map(PathBuf::from);
        for folder in named.chain(IN_HOME.iter().map(|folder| self.home.join(folder))) {
            self.open_whole(&folder);
        }
        pointers
    }

    /// Opens the programs in one entry of `PATH`. Returns whether there is anything to find there now.
    pub fn open_path_entry(&mut self, entry: &Path) -> bool {
        let Some(real) = self.policy.route(entry).map(|route| route.real) else { return false };
        if self.is_guarded(&real) || self.policy.is_untrusted(&real) {
            return false;
        }
        // The system and each installation hold all that their programs need, but links lead out of these two.
        let of_links = real == Path::new("/usr/local/bin") || is_named(&real, &[".bin"]);
        let is_complete = |policy: &Policy| policy.level(&real).is_open() && !of_links;
        if is_complete(self.policy) {
            return self.policy.grant(entry, Level::Read).is_some();
        }
        let only_programs = [entry, &real].iter().any(|path| is_named(path, &["bin", "sbin", ".bin", "shims"]));
        let files: Vec<_> = entries(entry).map(|file| file.path()).collect();
        if only_programs {
            self.open_around(&real);
            let complete = is_complete(self.policy);
            self.open_whole(entry);
            if complete {
                return true;
            }
        } else if files.len() > MAX_LOOSE_FILES {
            return false;
        }
        for file in files.iter().filter(|file| is_executable(file)) {
            self.open_program(file);
        }
        true
    }

    /// Opens a program or script, with its installation and its interpreter.
    pub fn open_program(&mut self, program: &Path) {
        let Some(real) = self.policy.route(program).map(|route| route.real) else { return };
        // What an agent wrote names no further files for us to open.
        if self.policy.is_untrusted(&real) || !real.is_file() {
            return;
        }
        let was_open = self.policy.level(&real).is_open();
        if !was_open && let Some(folder) = real.parent() {
            self.open_around(folder);
        }
        self.policy.grant(program, Level::Read);
        if self.seen.insert(real.clone())
            && let Some(interpreter) = interpreter(&real).filter(|interpreter| is_executable(interpreter))
        {
            // A virtual environment's Python is a link out of it, so its own folder matters too.
            interpreter.parent().inspect(|folder| self.open_around(folder));
            self.open_program(&interpreter);
        }
    }

    /// Opens the installation that the programs in `folder` belong to.
    fn open_around(&mut self, folder: &Path) {
        if !self.seen.insert(folder.to_owned()) {
            return;
        }
        if let Some(modules) = folder.ancestors().filter(|path| is_named(path, &["node_modules"])).last() {
            self.open_whole(modules);
            return;
        }
        let Some(prefix) = folder.parent().filter(|_| is_named(folder, &["bin", "sbin"])) else { return };
        if self.is_guarded(&real_path(prefix)) || prefix.join(".git").exists() {
            return;
        }
        if INSTALLED.iter().any(|sign| prefix.join(sign).exists()) {
            self.open_whole(prefix);
            self.open_program(&folder.join("python"));
        } else {
            PARTS.iter().for_each(|part| _ = self.open_whole(&prefix.join(part)));
        }
    }

    /// Opens a folder, less the credentials in it.
    fn open_whole(&mut self, folder: &Path) -> bool {
        let Some(real) = self.policy.route(folder).map(|route| route.real) else { return false };
        if self.is_guarded(&real) || self.policy.is_untrusted(&real) {
            return false;
        }
        self.policy.grant(folder, Level::Read);
        let settings = SETTINGS.iter().map(|name| real.join(name));
        let with_secrets = settings.filter(|file| fs_err::read_to_string(file).is_ok_and(|text| holds_secret(&text)));
        for file in CREDENTIALS.iter().map(|name| real.join(name)).filter(|file| file.exists()).chain(with_secrets) {
            self.policy.close(&file, Level::Secret);
        }
        true
    }

    fn is_guarded(&self, real: &Path) -> bool {
        self.guarded.iter().any(|folder| folder.starts_with(real))
    }
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| names.iter().any(|known| name == *known))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

/// The script in a command such as `node /opt/agent.js`.
pub fn script<'a>(program: &Path, arguments: &'a [String]) -> Option<&'a Path> {
    const INTERPRETERS: &[&str] =
        &["sh", "bash", "dash", "zsh", "node", "bun", "python", "ruby", "perl", "php", "java"];
    let name = program.file_name()?.to_str()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    arguments.iter().find(|argument| !argument.starts_with('-')).filter(|_| INTERPRETERS.contains(&name)).map(Path::new)
}

/// The program that a script's `#!` line names.
pub fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    // Opening a named pipe would block.
    script.is_file().then(|| fs_err::File::open(script).ok())??.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(word).into())
}
