//! What "the system" means: programs, libraries and the settings that every user of the machine may read.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::policy::{Level, Policy, entries, real_path};

/// `/var`, `/run`, `/srv`, `/mnt` and `/tmp` hold data and sockets, so only these few parts of them are listed.
#[cfg(not(target_os = "macos"))]
#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys",
    "/nix/store", "/gnu/store", "/run/current-system/sw", "/snap", "/home/linuxbrew/.linuxbrew",
    "/etc/resolv.conf", "/etc/localtime", "/run/systemd/resolve", "/run/resolvconf",
    "/var/lib/ca-certificates", "/var/cache/fontconfig",
];

#[cfg(target_os = "macos")]
#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    "/usr", "/bin", "/sbin", "/etc", "/opt", "/nix/store", "/Applications",
    "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Preferences",
    "/etc/resolv.conf", "/var/select", "/var/db/timezone", "/var/db/dyld", "/var/db/xcode_select_link",
];

/// Where services keep their keys, and how deep to look for them.
const SETTINGS: &[(&str, usize)] = &[("/etc", 3), ("/usr/local/etc", 3), ("/opt", 2)];

/// The system, less the `private` folders and people's homes, wherever in it those lie.
pub fn policy(private: &[PathBuf]) -> Policy {
    let mut policy = Policy::default();
    let granted: Vec<_> = FOLDERS.iter().filter_map(|folder| policy.grant(folder.as_ref(), Level::Read)).collect();
    for (folder, depth) in SETTINGS {
        close_restricted(&mut policy, folder.as_ref(), *depth);
    }
    let accounts = fs_err::read_to_string("/etc/passwd").unwrap_or_default();
    for folder in private.iter().map(PathBuf::as_path).chain(homes(&accounts)).map(real_path) {
        // An account without a home is often given `/` or `/bin` for one.
        if !granted.iter().any(|system| system.starts_with(&folder)) {
            policy.close(&folder, Level::Private);
        }
    }
    policy
}

/// Closes what this user may read but not everybody may. For root, that is every key on the machine.
fn close_restricted(policy: &mut Policy, folder: &Path, depth: usize) {
    for entry in entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
        let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
        if metadata.permissions().mode() & 0o004 == 0 {
            if rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok() {
                policy.close(&path, Level::Secret);
            }
        } else if metadata.is_dir() && depth > 1 {
            close_restricted(policy, &path, depth - 1);
        }
    }
}

/// The homes of root and of people, from the text of `/etc/passwd`.
fn homes(accounts: &str) -> impl Iterator<Item = &Path> {
    accounts.lines().filter_map(|line| {
        let mut fields = line.split(':');
        let (id, home) = (fields.nth(2)?.parse::<u32>().ok()?, Path::new(fields.nth(2)?));
        (matches!(id, 0 | 1000..) && home.is_absolute()).then_some(home)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_folder_within_the_system_is_closed_but_a_home_of_slash_closes_nothing() {
        let policy = policy(&["/usr/share/someone".into(), "/".into(), "/usr".into()]);
        let open = |path: &str| policy.can_read(path.as_ref());
        assert!(open("/usr/bin/env") && open("/usr/share/other"));
        for path in ["/usr/share/someone/notes", "/tmp/file", "/run/docker.sock", "/var/lib/app", "/home/other", "/srv"]
        {
            assert!(!open(path), "{path}");
        }
    }

    #[test]
    fn settings_that_not_everybody_may_read_are_closed() {
        let etc = tempfile::tempdir().unwrap();
        let mut policy = Policy::default();
        policy.grant(etc.path(), Level::Read);
        fs_err::create_dir(etc.path().join("app")).unwrap();
        let [public, key] = [("app/public", 0o644), ("app/key", 0o640)].map(|(name, mode)| {
            let file = etc.path().join(name);
            fs_err::write(&file, "").unwrap();
            fs_err::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
            file
        });
        fs_err::set_permissions(etc.path().join("app"), PermissionsExt::from_mode(0o755)).unwrap();
        close_restricted(&mut policy, etc.path(), 2);
        assert!(policy.can_read(&public) && !policy.can_read(&key));
    }

    #[test]
    fn the_homes_of_people_are_told_from_those_of_services() {
        let accounts = "root:x:0:0::/root:/bin/sh\nbin:x:2:2::/usr/lib:/bin/false\nsome:x:1001:1::/opt/some:/bin/sh\n+";
        assert_eq!(homes(accounts).collect::<Vec<_>>(), [Path::new("/root"), Path::new("/opt/some")]);
    }
}
