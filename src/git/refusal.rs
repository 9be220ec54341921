//! Tells a remote's lasting refusals, each with its remedy, from outages that pass.

use super::command::failure;
use crate::error::{Error, ErrorKind};
use crate::process::Output;

const TOKEN_REMEDY: &str = "renew the token: run `gh auth login`, or set `GH_TOKEN`";
const MISSING_REMEDY: &str = "check the remote's address, and that the token or SSH key may read the repository";

/// Any of these words, in lower case, and what they mean. The first row that matches counts.
#[rustfmt::skip]
const REFUSALS: &[(&[&str], ErrorKind, &str)] = &[
    (&["refusing to allow"], ErrorKind::Issue,
     "the change touches a workflow: give the token the `workflow` scope (`gh auth refresh -s workflow`; for an app, the Workflows permission), then run `bib retry`"),
    (&["push cannot contain secrets", "gh009"], ErrorKind::Issue,
     "push protection found a secret: take it out of every commit in the worktree, or allow it at the address above, then run `bib retry`"),
    (&["verified signatures"], ErrorKind::Issue,
     "bib does not sign commits: exempt `issue-bot/**` from that rule, then run `bib retry`"),
    (&["gh013", "gh006", "repository rule violations", "protected branch"], ErrorKind::Issue,
     "a ruleset or branch protection forbids this push: exempt `issue-bot/**` or bib's account, then run `bib retry`"),
    (&["gh001", "exceeds github's file size limit", "exceeds maximum allowed size"], ErrorKind::Issue,
     "take the large files out of every commit in the worktree, or track them with Git LFS, then run `bib retry`"),
    (&["gh007", "email privacy"], ErrorKind::Issue,
     "set git's `user.email` to your no-reply address, then run `bib retry --fresh`"),
    (&["gh008", "unknown git lfs object"], ErrorKind::Issue,
     "a commit names an LFS object that was never stored: add the file again in the worktree, with git-lfs installed, then run `bib retry`"),
    (&["data quota", "lfs budget", "git lfs is disabled"], ErrorKind::Issue,
     "give the repository room for Git LFS, then run `bib retry`"),
    (&["directory file conflict", "exists; cannot create", "refname conflict"], ErrorKind::Issue,
     "another branch's name is in the way of this one: rename or delete that branch, then run `bib retry`"),
    (&["saml sso", "single sign-on"], ErrorKind::Setup,
     "authorise the token or SSH key for the organisation's single sign-on"),
    (&["was archived", "is archived"], ErrorKind::Setup, "unarchive the repository"),
    (&["couldn't find remote ref"], ErrorKind::Setup,
     "the base branch is missing, or was renamed: start bib again, or name the branch with `--branch`"),
    (&["authentication failed", "invalid username or", "returned error: 401", "bad credentials"], ErrorKind::Setup, TOKEN_REMEDY),
    (&["could not read username", "could not read password", "unable to get password"], ErrorKind::Setup,
     "the remote wants a login, and the token goes only to its own host, over HTTPS: use that address, or SSH"),
    (&["returned error: 403", "denied to ", "write access to repository not granted", "marked as read only"], ErrorKind::Setup,
     "give the token or SSH key write access to the repository's contents"),
    (&["permission denied (", "host key verification failed"], ErrorKind::Setup,
     "make `ssh` reach the host without a prompt (load the key into ssh-agent, accept the host's key), or use an HTTPS remote"),
    (&["repository not found", "' not found", "does not appear to be a git repository"], ErrorKind::Setup, MISSING_REMEDY),
    (&["certificate problem", "certificate verification failed"], ErrorKind::Setup,
     "add the server's certificate authority to the system's, or name it in git's `http.sslCAInfo`"),
    (&["hook declined", "push declined", "fsck error"], ErrorKind::Issue,
     "meet the remote's objection in the worktree, then run `bib retry`"),
];

/// Why a command that used the network failed. What is not known to last is taken for an outage.
pub fn explain(output: &Output) -> Error {
    let rejected = String::from_utf8_lossy(&output.stdout);
    let reasons = rejected.lines().filter(|line| line.starts_with('!')).filter_map(|line| line.rsplit('\t').next());
    let said = reasons.chain([output.stderr.as_str()]).collect::<Vec<_>>().join("\n");
    let error = failure(&output.ending, &said, ErrorKind::Outside);
    match lasting(&said) {
        Some((kind, remedy)) if error.kind == ErrorKind::Outside => error.with_kind(kind).hint(remedy),
        _ => error,
    }
}

fn lasting(said: &str) -> Option<(ErrorKind, &'static str)> {
    let said = said.to_lowercase();
    let row = REFUSALS.iter().find(|(signs, ..)| signs.iter().any(|sign| said.contains(sign)));
    row.filter(|_| !said.contains("rate limit")).map(|&(_, kind, remedy)| (kind, remedy))
}

/// Whether the remote turned the token down, so that a fresh one is worth a try.
pub fn token_was_refused(error: &Error) -> bool {
    error.hint.as_deref() == Some(TOKEN_REMEDY)
}

pub fn repository_is_missing(error: &Error) -> bool {
    error.hint.as_deref() == Some(MISSING_REMEDY)
}

/// Whether SSH needed a prompt, or is missing or blocked, or its key may do less than the token.
pub fn ssh_is_of_no_use(stderr: &str) -> bool {
    let signs = [
        "Permission denied (",
        "Host key verification failed",
        "Too many authentication failures",
        "ssh: ",
        "cannot run ssh",
        "kex_exchange_identification",
        "ERROR: Repository not found",
        "ERROR: Permission to",
        "marked as read only",
    ];
    signs.iter().any(|sign| stderr.contains(sign))
}

/// Whether `git push --porcelain` found commits on the remote branch that the pushed one lacks.
pub fn is_behind(output: &Output) -> bool {
    let printed = String::from_utf8_lossy(&output.stdout);
    ["[rejected] (fetch first)", "[rejected] (non-fast-forward)"].iter().any(|sign| printed.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lasting_refusals_name_their_remedy() {
        for (said, kind, remedy) in [
            (
                "(refusing to allow an OAuth App to create or update workflow `ci.yml`)",
                ErrorKind::Issue,
                "`workflow` scope",
            ),
            (
                "remote: error: GH013: Repository rule violations\n- Push cannot contain secrets",
                ErrorKind::Issue,
                "secret",
            ),
            ("remote: error: GH013: Repository rule violations\n- Cannot create ref", ErrorKind::Issue, "ruleset"),
            (
                "remote: error: GH001: Large files detected.\n(pre-receive hook declined)",
                ErrorKind::Issue,
                "large files",
            ),
            (
                "remote: The organization has enabled or enforced SAML SSO.\nreturned error: 403",
                ErrorKind::Setup,
                "sign-on",
            ),
            (
                "remote: This repository was archived so it is read-only.\nreturned error: 403",
                ErrorKind::Setup,
                "unarchive",
            ),
            ("remote: Permission to acme/reef.git denied to robot.", ErrorKind::Setup, "write access"),
            ("fatal: Authentication failed for 'https://github.com/acme/reef.git/'", ErrorKind::Setup, "renew"),
        ] {
            let (found, hint) = lasting(said).expect(said);
            assert!(found == kind && hint.contains(remedy), "{said}: {hint}");
        }
    }

    #[test]
    fn outages_are_not_refusals() {
        for said in [
            "fatal: unable to access 'https://github.com/acme/reef.git/': The requested URL returned error: 502",
            "fatal: unable to access 'https://github.com/acme/saml.git/': Could not resolve host: github.com",
            "error: RPC failed; curl 56 Recv failure: Connection reset by peer",
            "[remote rejected] (Internal Server Error)",
            "remote: You have exceeded a secondary rate limit.\nreturned error: 403",
        ] {
            assert_eq!(lasting(said), None, "{said}");
        }
    }
}
