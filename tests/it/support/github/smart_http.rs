//! Git over HTTP: GitHub's checks of the token, in front of the real `git http-backend`.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, thread};

use jiff::Timestamp;

use super::GitHub;
use super::access::Caller;
use super::call::Call;
use super::reply::{Answer, Reply};
use super::server::Request;
use super::state::State;

/// Why a push is turned down once it has arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PushRefusal {
    WorkflowScope,
    Ruleset,
    Secret,
}

impl PushRefusal {
    fn message(self) -> &'static str {
        match self {
            Self::WorkflowScope => {
                "refusing to allow a Personal Access Token to create or update workflow `.github/workflows/ci.yml` \
                 without `workflow` scope"
            }
            Self::Ruleset => {
                "error: GH013: Repository rule violations found.\n- Commits must have verified signatures."
            }
            Self::Secret => "error: GH013: Repository rule violations found.\n- Push cannot contain secrets",
        }
    }
}

/// Splits `/OWNER/REPO.git/info/refs` into the repository's name and the rest.
pub fn split(path: &str) -> Option<(&str, &str)> {
    ["/info/refs", "/git-upload-pack", "/git-receive-pack"]
        .into_iter()
        .find_map(|service| Some((path.strip_suffix(service)?.trim_matches('/').trim_end_matches(".git"), service)))
}

pub fn serve(github: &GitHub, request: &Request, raw: &wiremock::Request) -> Answer {
    let (name, service) = split(&request.path).unwrap();
    let state = github.state();
    let git = admit(&state, name, request)?.to_owned();
    let refusal = state.settings.refuses_pushes;
    drop(state);

    let header = |name: &str| raw.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut backend = Command::new("git");
    backend.env_clear().env("PATH", env::var_os("PATH").unwrap()).envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("GIT_PROJECT_ROOT", git.to_str().unwrap()),
        ("PATH_INFO", service),
        ("QUERY_STRING", raw.url.query().unwrap_or_default()),
        ("REQUEST_METHOD", raw.method.as_str()),
        ("REMOTE_USER", request.login().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("CONTENT_LENGTH", &raw.body.len().to_string()),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ]);
    for setting in ["uploadpack.allowFilter=true", "uploadpack.allowAnySHA1InWant=true", "receive.autogc=false"] {
        backend.args(["-c", setting]);
    }
    if let Some(refusal) = refusal {
        backend.args(["-c", &format!("core.hooksPath={}", refusing_hooks(&git))]).env("REFUSAL", refusal.message());
    }
    let reply = run_cgi(backend.arg("http-backend"), &raw.body);

    if request.call == Call::Push {
        let mut state = github.state();
        pushed_branches(&raw.body).for_each(|branch| state.branch_moved(&branch, request.login().unwrap()));
    }
    Ok(reply)
}

fn admit<'a>(state: &'a State, name: &str, request: &Request) -> Result<&'a Path, Reply> {
    let pushing = request.call == Call::Push || request.query.contains("git-receive-pack");
    let challenge = |text| Reply::text(401, text).header("www-authenticate", "Basic realm=\"GitHub\"");
    let login = match &request.caller {
        Caller::Account(login) => login,
        Caller::Anonymous if !pushing && !state.settings.private => "",
        Caller::Anonymous => return Err(challenge("Authentication required.")),
        Caller::Rejected | Caller::App => return Err(challenge("Invalid username or token.")),
    };
    let neighbour = state.neighbours.get(name);
    let hidden = !state.can_read(login) || neighbour.is_some_and(|other| other.ready_at > Timestamp::now());
    let git = state.git_of(name).filter(|_| !hidden).ok_or_else(|| Reply::text(404, "Repository not found."))?;
    let may_push = match neighbour {
        Some(other) if other.is_fork => name.starts_with(&format!("{login}/")),
        _ => state.can_write(login),
    };
    if state.settings.demands_sso && !login.is_empty() {
        Err(Reply::text(403, "The organization has enabled or enforced SAML SSO."))
    } else if pushing && !may_push {
        Err(Reply::text(403, &format!("Permission to {name}.git denied to {login}.")))
    } else if pushing && state.settings.archived {
        Err(Reply::text(403, "This repository was archived so it is read-only."))
    } else {
        Ok(&git.path)
    }
}

fn refusing_hooks(git: &Path) -> String {
    let folder = git.join("refusing-hooks");
    let hook = folder.join("pre-receive");
    fs_err::create_dir_all(&folder).unwrap();
    fs_err::write(&hook, "#!/bin/sh\nprintf '%s\\n' \"$REFUSAL\" >&2\nexit 1\n").unwrap();
    fs_err::set_permissions(&hook, PermissionsExt::from_mode(0o755)).unwrap();
    folder.display().to_string()
}

fn run_cgi(program: &mut Command, input: &[u8]) -> Reply {
    let mut child = program.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let Some(end) = output.stdout.windows(4).position(|bytes| bytes == b"\r\n\r\n") else {
        return Reply::text(500, &String::from_utf8_lossy(&output.stderr));
    };
    let mut reply = Reply { body: output.stdout[end + 4..].into(), ..Reply::empty(200) };
    for line in String::from_utf8_lossy(&output.stdout[..end]).lines() {
        match line.split_once(": ").unwrap() {
            ("Status", status) => reply.status = status[..3].parse().unwrap(),
            (name, value) => reply = reply.header(name, value),
        }
    }
    reply
}

/// A push opens with a packet for each ref: four hex digits of length, then `OLD NEW REF`.
pub fn pushed_branches(mut body: &[u8]) -> impl Iterator<Item = String> {
    let packets = std::iter::from_fn(move || {
        let length = usize::from_str_radix(str::from_utf8(body.get(..4)?).ok()?, 16).ok()?;
        let packet = String::from_utf8_lossy(body.get(4..length)?);
        body = &body[length..];
        Some(packet)
    });
    packets.filter_map(|packet| Some(packet.split_once(" refs/heads/")?.1.split(['\0', '\n']).next()?.to_owned()))
}
