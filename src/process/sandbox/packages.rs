//! Lets package managers work away from the operator's home: caches of their own, and the operator's registry
//! settings without the logins.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::Host;
use super::environment::{Variables, holds_secret, without_logins};
use super::policy::real_path;

/// Where each tool is told to keep its downloads, within a cache folder. The last few follow `XDG_CACHE_HOME`
/// on Linux, but not on macOS, nor where the operator has moved them.
const CACHES: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "xdg"),
    ("CARGO_HOME", "cargo"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("UV_PYTHON_INSTALL_DIR", "uv-python"),
    ("UV_TOOL_DIR", "uv-tools"),
    ("GOPATH", "go"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("GRADLE_USER_HOME", "gradle"),
    ("NUGET_PACKAGES", "nuget"),
    ("CONDA_PKGS_DIRS", "conda"),
    ("COREPACK_HOME", "corepack"),
    ("DENO_DIR", "deno"),
    ("GOCACHE", "go-build"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("HATCH_DATA_DIR", "hatch"),
    ("CCACHE_DIR", "ccache"),
];

/// These would send a tool to a folder or a server of the operator's, which is out of reach.
#[rustfmt::skip]
const REDIRECTIONS: &[&str] = &[
    "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "NPM_CONFIG_CACHE", "npm_config_userconfig",
    "YARN_CACHE_FOLDER", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "GOBIN", "GOTMPDIR",
    "UV_PROJECT_ENVIRONMENT", "BASH_ENV", "ZDOTDIR",
];

/// Files that name registries and mirrors: the variable that points to one, and its usual places in the home.
const SETTINGS: &[(&str, &[&str])] = &[
    ("NPM_CONFIG_USERCONFIG", &[".npmrc"]),
    ("PIP_CONFIG_FILE", &[".config/pip/pip.conf", ".pip/pip.conf", "Library/Application Support/pip/pip.conf"]),
    ("GOENV", &[".config/go/env", "Library/Application Support/go/env"]),
];

/// Settings that tools look for in the home folder alone. They appear in a confined program's home if they
/// hold no secret.
pub const HOME_SETTINGS: &[&str] =
    &[".tool-versions", ".config/mise/config.toml", ".config/uv/uv.toml", ".yarnrc", ".yarnrc.yml", ".condarc"];

/// Points package managers to `cache`.
pub fn use_cache(variables: &mut Variables, cache: &Path, temporary: &Path) {
    variables.retain(|name, _| !REDIRECTIONS.iter().any(|redirection| name == redirection));
    variables.extend(CACHES.iter().map(|(name, folder)| (name.into(), cache.join(folder).into())));
    // Otherwise these make their virtual environment in a home folder that lasts for one command.
    variables.extend(["POETRY_VIRTUALENVS_IN_PROJECT", "PIPENV_VENV_IN_PROJECT"].map(|name| (name.into(), "1".into())));
    let mut append = |name: &str, options: OsString| {
        let value = variables.entry(name.into()).or_default();
        value.push(if value.is_empty() { "" } else { " " });
        value.push(options);
    };
    // Java heeds neither `HOME` nor `TMPDIR`. Maven's cache is in this home.
    let (home, temporary) = (cache.display(), temporary.display());
    append("JAVA_TOOL_OPTIONS", format!(r#"-Duser.home="{home}" -Djava.io.tmpdir="{temporary}""#).into());
    // Go makes its cache read-only otherwise, and then the workspace cannot be deleted.
    append("GOFLAGS", "-modcacherw".into());
}

/// One of the operator's registry settings, and a copy of it without logins.
#[derive(Debug, Clone)]
pub struct Settings {
    pub variable: &'static str,
    pub original: PathBuf,
    pub copy: PathBuf,
}

pub fn read(file: &Path) -> Option<String> {
    fs_err::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The variable, path and text of each file of registry settings that the operator has.
pub fn registry_settings(host: &Host) -> impl Iterator<Item = (&'static str, PathBuf, String)> {
    SETTINGS.iter().filter_map(|(variable, places)| {
        let mut files = host.variable(variable).into_iter().chain(places.iter().map(|place| host.home().join(place)));
        files.find_map(|file| read(&file).map(|text| (*variable, file, text)))
    })
}

pub fn has_pip_index(host: &Host) -> bool {
    let own = registry_settings(host).filter(|(variable, ..)| *variable == "PIP_CONFIG_FILE").map(|(.., text)| text);
    let names_index = |text: String| ["index-url", "index_url", "no-index"].iter().any(|key| text.contains(key));
    ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX"]
        .iter()
        .any(|name| host.variables.contains_key(OsStr::new(name)))
        || own.chain(read("/etc/pip.conf".as_ref())).any(names_index)
}

/// Writes the copies into `folder`.
pub fn copy_settings(host: &Host, folder: &Path) -> io::Result<Vec<Settings>> {
    let copy = |(variable, original, text): (&'static str, PathBuf, String)| {
        let (copy, mut draft) = (folder.join(variable), tempfile::NamedTempFile::new_in(folder)?);
        draft.write_all(for_the_sandbox(&text).as_bytes())?;
        draft.persist(&copy)?;
        Ok(Settings { variable, original, copy })
    };
    registry_settings(host).map(copy).collect()
}

/// Settings without secrets, comments (where old secrets linger) or folders of the operator's.
fn for_the_sandbox(settings: &str) -> String {
    let is_folder = |line: &str| setting(line).is_some_and(|(name, _)| ["prefix", "store-dir"].contains(&name));
    let keep = |line: &&str| !line.trim_start().starts_with(['#', ';']) && !is_folder(line) && !holds_secret(line);
    without_logins(settings).split_inclusive('\n').filter(keep).collect()
}

/// The files of certificates to trust that `settings` name.
pub fn certificates(settings: &str) -> Vec<PathBuf> {
    let named = settings.lines().filter_map(setting).filter(|(name, _)| ["cafile", "cert", "cainfo"].contains(name));
    named.map(|(_, path)| path.into()).collect()
}

fn setting(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(name, value)| (name.trim(), value.trim().trim_matches(['"', '\''])))
}

pub fn cargo_settings(host: &Host) -> Option<PathBuf> {
    let folder = host.variable("CARGO_HOME").unwrap_or_else(|| host.home().join(".cargo"));
    ["config", "config.toml"].iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// Whether Cargo comes upon these settings by itself, on its way up from `dir`. It must not get them twice,
/// as it would join their lists.
pub fn cargo_finds(settings: &Path, dir: &Path) -> bool {
    real_path(dir).ancestors().any(|folder| Some(&*folder.join(".cargo")) == settings.parent())
}

/// Undoes the operator's settings that have Cargo build in a shared folder or through a shared server.
pub fn build_in_place(variables: &mut Variables, cargo_settings: &str) {
    for (key, name, value) in [("target-dir", "CARGO_TARGET_DIR", "target"), ("rustc-wrapper", "RUSTC_WRAPPER", "")] {
        variables.remove(OsStr::new(name));
        if cargo_settings.lines().filter_map(setting).any(|(name, _)| name == key) {
            variables.insert(name.into(), value.into());
        }
    }
}

/// The files in the folders above `path` that Node's tools look for, less any with a secret. Landlock cannot hide that
/// they exist, and those tools fail on a file that they can see but not read.
pub fn settings_above(path: &Path) -> Vec<PathBuf> {
    let real = real_path(path);
    let files =
        real.ancestors().skip(1).flat_map(|folder| ["package.json", ".editorconfig"].map(|name| folder.join(name)));
    files.filter(|file| !file.is_symlink() && read(file).is_some_and(|text| !holds_secret(&text))).collect()
}

/// Makes `name` in `folder` a link to `target`, unless something has that name already. An agent may have
/// written in the folder, so no link in it is followed out of it.
pub fn link(folder: &Path, name: &Path, target: &Path) -> io::Result<()> {
    let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    name.parent().map(|parent| folder.create_dir_all(parent)).transpose()?;
    folder.symlink_contents(target, name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copied_settings_keep_the_registries_and_lose_the_logins() {
        let settings = "registry=https://me:hunter2@npm.example/all/\r\n//npm.example/:_authToken=abc\n_auth = abc\n\
                        ; old: abc\nprefix=~/.npm-global\n@acme:registry=https://acme.example/\nfund=false";
        let copy = "registry=https://npm.example/all/\r\n@acme:registry=https://acme.example/\nfund=false";
        assert_eq!(for_the_sandbox(settings), copy);
    }

    #[test]
    fn an_index_for_pip_is_noticed() {
        let mut host = Host::detect();
        host.variables.insert("PIP_INDEX_URL".into(), "https://pypi.example/simple".into());
        assert!(has_pip_index(&host));
    }

    #[test]
    fn cargo_builds_in_the_worktree_whatever_the_operator_prefers() {
        let mut variables = Variables::from([("RUSTC_WRAPPER".into(), "sccache".into())]);
        build_in_place(&mut variables, "[build]\ntarget-dir = '/home/me/target'");
        assert_eq!(variables, Variables::from([("CARGO_TARGET_DIR".into(), "target".into())]));
    }
}
