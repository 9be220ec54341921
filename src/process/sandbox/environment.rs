//! Decides which of bib's variables a confined program sees, and what counts as looking secret.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::text::Secrets;

pub type Variables = BTreeMap<OsString, OsString>;

/// Families that steer git, reach an account, or belong to the machine that runs a workflow.
#[rustfmt::skip]
const WITHHELD_FAMILIES: &[&str] = &[
    "GIT_", "GH_", "GITHUB_", "ACTIONS_", "RUNNER_", "INPUT_", "STATE_", "BIB_", "SSH_", "GPG_", "GNOME_KEYRING_",
    "DBUS_", "DOCKER_", "KUBE", "AWS_", "AZURE_", "ARM_", "CLOUDSDK_", "GCLOUD_", "VAULT_", "OP_", "TF_VAR_",
    "IDENTITY_", "MSI_", "KRB5", "SUDO_", "DIRENV_", "__MISE_", "VSCODE_", "TMUX", "BASH_FUNC_", "LISTEN_",
];

/// These describe the operator's session, or how bib was launched.
#[rustfmt::skip]
const WITHHELD: &[&str] = &[
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "NOTIFY_SOCKET", "CONTAINER_HOST", "GNUPGHOME",
    "NETRC", "OLDPWD", "VIRTUAL_ENV", "INIT_CWD", "npm_config_local_prefix", "npm_config_package", "npm_config_call",
];

/// Endings of a word, in the name of a variable or setting, that announce a secret.
#[rustfmt::skip]
const SECRET_ENDINGS: &[&str] = &[
    "TOKEN", "TOKENS", "SECRET", "SECRETS", "KEY", "KEYS", "PASS", "PASSWD", "PASSWORD", "PASSPHRASE", "PWD", "AUTH",
    "AUTHIDENT", "AUTHORIZATION", "CREDENTIAL", "CREDENTIALS", "CREDS", "COOKIE", "WEBHOOK", "HEADERS", "CONNECTIONSTRING",
];
const SECRET_WORDS: &[&str] = &["PAT", "PW", "DSN", "JWT", "SESSION", "SALT", "BEARER", "MNEMONIC"];

/// Public keys and switches, whatever their names suggest.
const PUBLIC: &[&str] = &["COREPACK_INTEGRITY_KEYS", "TOX_OVERRIDE"];

/// Whether the variable names certificates to trust, which must then be readable.
pub fn names_certificates(name: &str) -> bool {
    #[rustfmt::skip]
    const ENDINGS: &[&str] = &[
        "CA_BUNDLE", "CA_CERTS", "CA_CERTS_FILE", "CAINFO", "CAPATH", "CAFILE", "SSL_CERT_FILE", "SSL_CERT_DIR",
        "PIP_CERT", "DENO_CERT", "SSL_ROOTS_FILE_PATH", "CODEX_CA_CERTIFICATE",
    ];
    let name = name.to_ascii_uppercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The variables that are harmless.
pub fn scrub(variables: &Variables) -> Variables {
    let texts = || variables.iter().map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
    // A secret is no safer for being copied to a variable with a dull name.
    let secrets: Vec<_> = texts()
        .filter(|(name, value)| is_secret_name(name) && value.len() >= 12 && !value.starts_with('/'))
        .filter(|(name, _)| !PUBLIC.contains(&&**name))
        .map(|(_, value)| value)
        .collect();
    let harmless = |name: &str, value: &str| {
        let withheld = WITHHELD.contains(&name)
            || WITHHELD_FAMILIES.iter().any(|family| name.starts_with(family))
            || is_secret_name(name);
        let suspect = holds_secret(value) || is_random(value) || secrets.iter().any(|secret| value.contains(&**secret));
        // Without these nothing runs, and a folder may have any name.
        matches!(name, "PATH" | "HOME")
            || PUBLIC.contains(&name)
            || (names_certificates(name) && value.starts_with('/'))
            || !(withheld || suspect)
    };
    let kept = variables.iter().zip(texts()).filter_map(|((name, value), (name_text, text))| {
        // Without its registry, a tool would ask the public one for a private package's name.
        let is_registry = ["INDEX", "REGISTRY", "GOPROXY"].iter().any(|word| name_text.to_uppercase().contains(word));
        let value = if is_registry { without_logins(&text).into() } else { value.clone() };
        harmless(&name_text, &value.to_string_lossy()).then(|| (name.clone(), value))
    });
    kept.collect()
}

/// `text` without the names and passwords in its URLs. SSH's usual `git@` is no secret.
pub fn without_logins(text: &str) -> String {
    let parts = text.split("://").enumerate().map(|(index, part)| {
        let authority = part.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        match authority.rsplit_once('@') {
            Some((login, _)) if index > 0 && login != "git" => &part[login.len() + 1..],
            _ => part,
        }
    });
    parts.collect::<Vec<_>>().join("://")
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.contains("CONNECTION_STRING")
        || name
            .split(|c: char| !c.is_ascii_alphabetic())
            .any(|word| SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// Whether `text` holds a URL with a login in it, a key of a well-known shape, or a setting such as `password=…`.
pub fn holds_secret(text: &str) -> bool {
    let sets_secret = text.match_indices(['=', ':']).any(|(at, sign)| {
        let name = text[..at].trim_end_matches([' ', '"', '\'']);
        let name = name.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default();
        // A colon also parts the folders in a list.
        let assigns = sign == "=" || text[at + 1..].starts_with([' ', '"']);
        assigns && is_secret_name(name) && !name.contains("credential-provider")
    });
    without_logins(text) != text
        || sets_secret
        || Secrets::default().find(text.as_bytes()).is_some()
        || text.contains("PRIVATE KEY")
}

/// Whether the value has a long run of letters and digits, as generated keys do, other than in a path.
fn is_random(value: &str) -> bool {
    let is_path = |word: &str| word.starts_with('/') || (word.starts_with('-') && word.contains('/'));
    let is_mixed = |run: &str| run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
    let words = value.split_whitespace().filter(|word| !is_path(word));
    words.flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric())).any(|run| run.len() >= 20 && is_mixed(run))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn passed(assignments: &[&str]) -> Vec<String> {
        let pairs = assignments.iter().filter_map(|assignment| assignment.split_once('='));
        let kept = scrub(&pairs.map(|(name, value)| (name.into(), value.into())).collect());
        kept.iter().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect()
    }

    #[test]
    fn what_looks_secret_by_name_or_by_value_is_withheld() {
        #[rustfmt::skip]
        let secret = [
            "GH_TOKEN=x", "NPM_TOKEN=x", "OPENAI_API_KEY=x", "PGPASSWORD=x", "MYSQL_PWD=x", "npm_config__auth=x",
            "AWS_PROFILE=x", "GOOGLE_APPLICATION_CREDENTIALS=/key.json", "SSH_AUTH_SOCK=/agent", "GIT_DIR=/repo",
            "GIT_CONFIG_VALUE_0=x", "ACTIONS_RUNTIME_URL=x", "GITHUB_ENV=/file", "SENTRY_DSN=x", "MY_PAT=x",
            "DATABASE_URL=postgres://me:pw@db/app", "HTTPS_PROXY=http://me:pw@proxy", "DB=Server=db;Password=pw",
            "HOOK=https://chat.example/in/T0/a1B2c3D4e5F6g7H8i9J0k1", "PEM=-----BEGIN PRIVATE KEY-----",
            "APP_SECRET=correct horse battery", "DULL=say correct horse battery", r#"JSON={"token": "x"}"#,
        ];
        assert_eq!(passed(&secret), [""; 0]);
        assert_eq!(passed(&[&format!("FILE=/keys/ghp_{}", "a1B2c3D4e5F6".repeat(3))]), [""; 0]);
    }

    #[test]
    fn harmless_variables_pass() {
        #[rustfmt::skip]
        let harmless = [
            "AWS_CA_BUNDLE=/ca.pem", "CFLAGS=-O2 -I/nix/store/0123456789abcdefghijklmnopqrstuv-zlib/include", "CI=true",
            "GIT_SSL_CAINFO=/ca.pem", "HTTPS_PROXY=http://proxy:3128", "JAVA_HOME=/opt/java", "LANG=C.UTF-8",
            "PYTHONPATH=/lib/auth:/lib/key", "TOKENIZERS_PARALLELISM=false", "UPSTREAM=ssh://git@host/repo",
        ];
        assert_eq!(passed(&harmless), harmless);
    }

    #[test]
    fn a_private_registry_passes_without_its_login() {
        assert_eq!(passed(&["PIP_INDEX_URL=https://me:p@w@pypi.example/s"]), ["PIP_INDEX_URL=https://pypi.example/s"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_password_in_a_url_never_passes(name in "[A-Z]{1,9}_(URL|INDEX)", before in r"\PC{0,20}", after in r"\PC{0,20}") {
            let kept = passed(&[&format!("{name}={before}https://me:hunter2@host/{after}")]);
            prop_assert!(!kept.concat().contains("hunter2"));
        }
    }
}
