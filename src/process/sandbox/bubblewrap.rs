//! Renders a policy as bubblewrap's arguments: a new root that holds only what is granted.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::policy::{Level, Policy};

pub fn arguments(policy: &Policy, alias: Option<&(PathBuf, PathBuf)>, dir: &Path) -> Vec<OsString> {
    let start = "--unshare-pid --unshare-ipc --die-with-parent --cap-drop ALL --tmpfs /tmp --dir /var/tmp";
    let mut arguments: Vec<OsString> = start.split(' ').map(Into::into).collect();
    let mut add = |option: &str, paths: &[&Path]| {
        arguments
            .extend([OsStr::new(option)].into_iter().chain(paths.iter().map(|path| path.as_os_str())).map(Into::into));
    };
    // `/dev` and `/proc` are made afresh once the root is in place, which `allow` may have granted whole.
    let (root, rest): (Vec<_>, Vec<_>) = policy.rules().partition(|(path, _)| path.parent().is_none());
    for (path, level) in root {
        add(if level == Level::Write { "--bind" } else { "--ro-bind" }, &[path, path]);
    }
    add("--dev", &["/dev".as_ref()]);
    add("--proc", &["/proc".as_ref()]);
    for (path, level) in rest {
        match level {
            Level::Write if path.starts_with("/dev") => add("--dev-bind-try", &[path, path]),
            Level::Write => add("--bind-try", &[path, path]),
            Level::Read => add("--ro-bind-try", &[path, path]),
            Level::Private | Level::Secret if path.is_dir() => add("--tmpfs", &[path]),
            Level::Private | Level::Secret if path.exists() => add("--dev-bind", &["/dev/null".as_ref(), path]),
            Level::Private | Level::Secret => {}
        }
    }
    for (link, target) in
        policy.loose_links().filter(|(link, _)| !link.starts_with("/dev") && !link.starts_with("/proc"))
    {
        add("--symlink", &[target, link]);
    }
    if let Some((folder, seen_at)) = alias {
        add("--bind", &[folder, seen_at]);
    }
    add("--dir", &[dir]);
    add("--chdir", &[dir]);
    add("--", &[]);
    arguments
}
