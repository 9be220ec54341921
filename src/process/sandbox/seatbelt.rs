//! Renders a policy as a profile for macOS's `sandbox-exec`, in which the last matching rule decides.
//!
//! Paths are passed as parameters, so no file name can be read as part of the profile.

use std::ffi::OsString;

use super::policy::{Level, Policy};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// The services are those for users' names, logging, name resolution and checking certificates. The keychain's,
/// the pasteboard's and the one that opens applications are left out.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty system-socket)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.logd")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd")
  (global-name "com.apple.trustd.agent"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx")
  (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"#;

pub fn arguments(policy: &Policy) -> Vec<OsString> {
    let (mut profile, mut arguments) = (BASE.to_owned(), Vec::new());
    for (index, (path, level)) in policy.rules().enumerate() {
        // A rule that names an operation outranks one with a wildcard, so grants name what denials do.
        let rule = match level {
            Level::Write => {
                "allow file-read* file-read-data file-read-xattr file-map-executable file-write* network-bind network-inbound network-outbound"
            }
            Level::Read => "allow file-read* file-read-data file-read-xattr file-map-executable",
            Level::Private | Level::Secret => "deny file-read-data file-read-xattr file-write* network-outbound",
        };
        profile += &format!("({rule} (subpath (param \"P{index}\")))\n");
        let mut definition = OsString::from(format!("-DP{index}="));
        definition.push(path);
        arguments.push(definition);
    }
    arguments.extend(["-p".into(), profile.into(), "--".into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_denies_by_default_and_narrower_rules_come_later() {
        let root = tempfile::tempdir().unwrap();
        let hostile = root.path().join(r#"home/work")) (allow default"#);
        fs_err::create_dir_all(&hostile).unwrap();
        let mut policy = Policy::default();
        let work = policy.grant(&hostile, Level::Write).unwrap();
        let tools = policy.grant(root.path(), Level::Read).unwrap();
        policy.close(&tools.join("home"), Level::Private);

        let arguments: Vec<_> = arguments(&policy).into_iter().map(|text| text.into_string().unwrap()).collect();

        let (tools, work) = (tools.display(), work.display());
        assert_eq!(
            arguments[..4],
            [format!("-DP0={tools}"), format!("-DP1={tools}/home"), format!("-DP2={work}"), "-p".into()]
        );
        let profile = &arguments[4];
        assert!(profile.starts_with("(version 1)\n(deny default)\n") && !profile.contains("allow default"));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        insta::assert_snapshot!(profile.strip_prefix(BASE).unwrap(), @r#"
        (allow file-read* file-read-data file-read-xattr file-map-executable (subpath (param "P0")))
        (deny file-read-data file-read-xattr file-write* network-outbound (subpath (param "P1")))
        (allow file-read* file-read-data file-read-xattr file-map-executable file-write* network-bind network-inbound network-outbound (subpath (param "P2")))
        "#);
    }

    #[test]
    fn the_keychain_and_other_ways_out_are_not_granted() {
        for way in ["SecurityServer", "securityd", "launchservicesd", "pasteboard", "appleevent", "(allow network*"] {
            assert!(!BASE.contains(way), "{way}");
        }
    }
}
