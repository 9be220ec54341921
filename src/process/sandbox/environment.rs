//! Decides which of bib's variables a confined program sees, and what counts as looking secret.

use std::collections::BTreeMap;
use std::ffi::OsString;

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
    let kept = variables.iter().zip(texts()).filter(|(_, (name, value))| harmless(name, value));
    kept.map(|((name, value), _)| (name.clone(), value.clone())).collect()
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.contains("CONNECTION_STRING")
        || name
            .split(|c: char| !c.is_ascii_alphabetic())
            .any(|word| SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// Whether `text` holds a URL with a login in it, a private key, or a setting such as `password=…`.
pub fn holds_secret(text: &str) -> bool {
    let has_login = text.split("://").skip(1).any(|rest| {
        let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(login, _)| login != "git")
    });
    let sets_secret = text.match_indices(['=', ':']).any(|(at, sign)| {
        let name = text[..at].trim_end_matches([' ', '"', '\'']);
        let name = name.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default();
        // A colon also parts the folders in a list.
        let assigns = sign == "=" || text[at + 1..].starts_with([' ', '"']);
        assigns && is_secret_name(name) && !name.ends_with("credential-provider")
    });
    has_login || sets_secret || text.contains("PRIVATE KEY")
}

/// Whether the value is one long run of letters and digits, as generated keys are.
fn is_random(value: &str) -> bool {
    let mixed =
        |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(|c: char| c.is_ascii_alphabetic());
    !value.contains('/') && value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= 20 && mixed(run))
}
