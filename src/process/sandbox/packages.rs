//! Lets package managers work away from the operator's home: caches of their own, and the operator's registry
//! settings without the logins.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::environment::{Variables, holds_secret};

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
    ("CCACHE_DIR", "ccache"),
];

/// These would send a tool to a folder or a server of the operator's, which is out of reach.
#[rustfmt::skip]
const REDIRECTIONS: &[&str] = &[
    "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "NPM_CONFIG_CACHE", "npm_config_userconfig",
    "YARN_CACHE_FOLDER", "CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "GOBIN", "GOTMPDIR",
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

/// Writes the copies into `folder`.
pub fn copy_settings(variables: &Variables, home: &Path, folder: &Path) -> io::Result<Vec<Settings>> {
    let mut copies = Vec::new();
    for (variable, places) in SETTINGS {
        let named = variables.get(OsStr::new(variable)).map(PathBuf::from);
        let mut candidates = named.into_iter().chain(places.iter().map(|place| home.join(place)));
        let Some((original, text)) = candidates.find_map(|file| fs_err::read(&file).ok().map(|text| (file, text)))
        else {
            continue;
        };
        let (copy, mut draft) = (folder.join(variable), tempfile::NamedTempFile::new_in(folder)?);
        draft.write_all(without_secrets(&String::from_utf8_lossy(&text)).as_bytes())?;
        draft.persist(&copy)?;
        copies.push(Settings { variable, original, copy });
    }
    Ok(copies)
}

fn without_secrets(settings: &str) -> String {
    let is_comment = |line: &str| line.trim_start().starts_with(['#', ';']);
    settings.split_inclusive('\n').filter(|line| !is_comment(line) && !holds_secret(line)).collect()
}

/// Makes `name` in `folder` a link to `target`, unless something has that name already. An agent may have
/// written in the folder, so no link in it is followed out of it.
pub fn link(folder: &Path, name: &Path, target: &Path) -> io::Result<()> {
    let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    name.parent().map(|parent| folder.create_dir_all(parent)).transpose()?;
    folder.symlink_contents(target, name)
}
