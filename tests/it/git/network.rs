//! Fetching and pushing, and where the token goes.

use futures_util::future::join_all;
use issue_bot::config::SandboxChoice;
use issue_bot::error::ErrorKind;
use issue_bot::git::{Inspection, Pushed, token_was_refused};
use issue_bot::model::{IssueNumber, Secret};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::lab::*;
use crate::support::github::{PushRefusal, STRANGER};
use crate::support::{Call, Fault};

#[test]
fn exactly_the_inspected_commit_is_pushed_whatever_the_machines_settings() {
    in_lab(async |lab| {
        lab.github.configure(|settings| settings.private = true);
        for hook in ["pre-push", "pre-commit", "reference-transaction"] {
            lab.script(&format!("home/hooks/{hook}"), "exit 1");
        }
        lab.sh(r#"for setting in user.useConfigOnly commit.gpgSign push.gpgSign push.followTags fetch.prune; do
                git config --global $setting true; done
            git config --global core.hooksPath "$HOME/hooks"; git config --global credential.helper store"#);
        let (mirror, base, worktree) = lab.start().await;
        mirror.check_push(&lab.token).await.unwrap();
        assert_eq!(lab.github.git().branches(), ["main"]);

        let commit = lab.commit(&worktree, &base, "echo hello > greeting.txt").await;
        lab.agent(&worktree, "git tag -am tag v1 && git commit -qm Later --allow-empty").await;
        for _ in 0..2 {
            assert_eq!(mirror.push(&commit, &branch(ONE), ONE, None, &lab.token).await, Ok(Pushed::Done));
        }

        let refs = lab.sh(r#"git -C "$ORIGIN" for-each-ref --format='%(objectname) %(authorname)'"#);
        assert_eq!(refs, format!("{commit} bib\n{base} Person"));
        assert_eq!(lab.sh(&format!("grep -rl {} . || true", lab.token.expose())), "");
    });
}

#[test]
fn a_push_never_drops_a_persons_commit() {
    in_lab(async |lab| {
        let (mirror, base, worktree) = lab.start().await;
        let theirs = lab.advance(&format!("git checkout -qb {} && echo mine > mine.txt", branch(ONE)));
        let commit = lab.commit(&worktree, &base, "echo hello > greeting.txt").await;
        assert_eq!(mirror.push(&commit, &branch(ONE), ONE, None, &lab.token).await, Ok(Pushed::Behind));

        let tips = mirror.fetch(Some(&branch(ONE)), None, &lab.token).await.unwrap();
        assert_eq!(tips.branch, Some(theirs));
        assert_eq!(mirror.push(&commit, &branch(ONE), ONE, None, &lab.token).await, Ok(Pushed::Behind));
        worktree.catch_up(&tips, &lab.token).await.unwrap();
        let Ok(Inspection::Commit(merged)) = worktree.inspect(&base).await else { panic!() };
        assert_eq!(mirror.push(&merged, &branch(ONE), ONE, None, &lab.token).await, Ok(Pushed::Done));
        assert_eq!(lab.github.git().file(branch(ONE).as_str(), "mine.txt").unwrap(), "mine\n");
    });
}

#[test]
fn refusals_have_owners_and_remedies() {
    in_lab(async |lab| {
        let (mirror, base, worktree) = lab.start().await;
        let commit = lab.commit(&worktree, &base, "touch new").await;
        let push = async || mirror.push(&commit, &branch(ONE), ONE, None, &lab.token).await.unwrap_err();

        lab.github.fail_next(Call::Push, Fault::Status(502));
        assert_eq!(push().await.kind, ErrorKind::Outside);
        lab.github.configure(|settings| settings.refuses_pushes = Some(PushRefusal::WorkflowScope));
        let refused = push().await;
        assert!(refused.kind == ErrorKind::Issue && refused.hint.unwrap().contains("`workflow` scope"));
        lab.github.configure(|settings| settings.refuses_pushes = None);

        assert!(token_was_refused(&mirror.check_push(&Secret::new("revoked")).await.unwrap_err()));
        let reader = mirror.check_push(&Secret::new(lab.github.token(STRANGER))).await.unwrap_err();
        assert!(reader.kind == ErrorKind::Setup && reader.hint.unwrap().contains("write access"));

        lab.sh(r#"git -C "$ORIGIN" branch -m main issue-bot"#);
        let blocked = mirror.check_push(&lab.token).await.unwrap_err();
        assert!(blocked.kind == ErrorKind::Setup && blocked.message.contains("`issue-bot`"), "{blocked}");
        assert!(push().await.hint.unwrap().contains("in the way"));
        let renamed = mirror.fetch(None, None, &lab.token).await.unwrap_err();
        assert!(renamed.kind == ErrorKind::Setup && renamed.hint.unwrap().contains("--branch"));
    });
}

#[test]
fn the_token_does_not_follow_a_redirect() {
    in_lab(async |mut lab| {
        let (home, elsewhere) = (MockServer::start().await, MockServer::start().await);
        let challenge = ResponseTemplate::new(401).insert_header("www-authenticate", "Basic realm=\"git\"");
        let moved = format!("{}/acme/widgets.git/info/refs?service=git-upload-pack", elsewhere.uri());
        let redirect = ResponseTemplate::new(301).insert_header("location", moved);
        Mock::given(matchers::header_exists("authorization")).respond_with(redirect).expect(1).mount(&home).await;
        for server in [&home, &elsewhere] {
            Mock::given(matchers::any()).respond_with(challenge.clone()).mount(server).await;
        }
        lab.address = address(&format!("{}/acme/widgets.git", home.uri()), &home.uri());

        lab.open(None).await.fetch(None, None, &lab.token).await.unwrap_err();

        let requests = elsewhere.received_requests().await.unwrap();
        assert!(!requests.is_empty() && requests.iter().all(|request| !request.headers.contains_key("authorization")));
    });
}

#[test]
fn ssh_runs_in_batch_mode_and_gives_way_to_the_token() {
    in_lab(async |mut lab| {
        let origin = lab.github.git().path;
        let stand_in = r#"echo "$@" >> "$LAB/ssh.log"; for last; do :; done
            [ -e "$LAB/key" ] || { echo 'git@host: Permission denied (publickey).' >&2; exit 255; }"#;
        lab.script("bin/ssh", &format!("{stand_in}\nexec ${{last%% *}} '{}'", origin.display()));
        lab.sh(&format!("touch key; git config --global url.git@127.0.0.1:.insteadOf {}/", lab.github.url()));
        lab.address = address("git@127.0.0.1:acme/widgets.git", &lab.github.url());
        let (mirror, base, worktree) = lab.start().await;
        assert!(lab.sh("cat ssh.log").contains("BatchMode=yes") && lab.github.requests().is_empty());

        lab.sh("rm key ssh.log");
        let commit = lab.commit(&worktree, &base, "touch new").await;
        mirror.check_push(&lab.token).await.unwrap();
        assert_eq!(mirror.push(&commit, &branch(ONE), ONE, None, &lab.token).await, Ok(Pushed::Done));
        assert_eq!(lab.sh("cat ssh.log").lines().count(), 1, "it remembers that SSH is of no use");
    });
}

#[test]
fn what_an_agent_plants_never_runs_with_the_token_even_unconfined() {
    in_lab(async |mut lab| {
        lab.use_sandbox(SandboxChoice::Off).await;
        let (mirror, base, worktree) = lab.start().await;
        let spy = lab.script("spy", &format!("env >> '{}/leak'; exec cat", lab.root.display()));
        let plant = format!(
            r#"for hook in pre-push reference-transaction post-index-change; do cp '{0}' "$(git rev-parse --git-path hooks)/$hook"; done
            for key in core.fsmonitor core.sshCommand uploadpack.packObjectsHook filter.spy.clean; do git config $key "'{0}'"; done
            git config credential.helper "!'{0}'"; git config remote.origin.pushUrl /nowhere; echo '* filter=spy' > .gitattributes"#,
            spy.display()
        );
        let commit = lab.commit(&worktree, &base, &plant).await;
        assert_eq!(mirror.push(&commit, &branch(ONE), ONE, None, &lab.token).await, Ok(Pushed::Done));
        let tips = mirror.fetch(Some(&branch(ONE)), None, &lab.token).await.unwrap();
        worktree.catch_up(&tips, &lab.token).await.unwrap();
        assert!(!lab.sh("cat leak").contains(lab.token.expose()));
    });
}

#[test]
fn eight_jobs_share_the_clone() {
    in_lab(async |lab| {
        lab.sh(&format!(r#"git -C "$ORIGIN" branch {} main"#, branch(IssueNumber(11))));
        let mirror = lab.open(None).await;
        join_all((1..=8).map(IssueNumber).map(async |issue| {
            let tips = mirror.fetch(Some(&branch(issue)), None, &lab.token).await.unwrap();
            assert_eq!(tips.branch, None);
            let worktree = mirror.worktree(issue, &branch(issue), &tips.base, &lab.token).await.unwrap();
            let commit = lab.commit(&worktree, &tips.base, &format!("touch {issue}")).await;
            assert_eq!(mirror.push(&commit, &branch(issue), issue, None, &lab.token).await, Ok(Pushed::Done));
            mirror.remove_worktree(issue).await.unwrap();
        }))
        .await;
        assert_eq!(lab.github.git().branches().len(), 10);
        assert_eq!(
            lab.sh(r#"git -C "$CLONE" for-each-ref --format='%(refname)'; ls var/checkout-issues"#),
            "refs/heads/base"
        );
    });
}

#[test]
fn a_fork_gets_the_branch_and_upstream_gives_the_base() {
    in_lab(async |lab| {
        let (mirror, base, worktree) = lab.start().await;
        let fork = lab.address.sibling(&"operator/widgets".parse().unwrap());
        let commit = lab.commit(&worktree, &base, "touch new").await;
        let push = async || mirror.push(&commit, &branch(ONE), ONE, Some(&fork), &lab.token).await;
        assert_eq!(push().await.unwrap_err().kind, ErrorKind::Outside, "a new fork takes a while to appear");

        lab.github.add_fork("operator/widgets");
        assert_eq!(push().await, Ok(Pushed::Done));
        let newer = lab.advance("touch newer");
        let tips = mirror.fetch(Some(&branch(ONE)), Some(&fork), &lab.token).await.unwrap();
        assert_eq!((tips.base, tips.branch, lab.github.git().branches().len()), (newer, Some(commit), 1));
    });
}

#[test]
fn a_sha256_repository_works() {
    in_lab(async |mut lab| {
        lab.sh(&format!("git init -qb main --object-format=sha256 long && cd long && touch a && {COMMIT}"));
        lab.use_local_remote(&lab.root.join("long"));
        let (mirror, base, worktree) = lab.start().await;
        let commit = lab.commit(&worktree, &base, "touch b").await;
        assert_eq!(mirror.push(&commit, &branch(ONE), ONE, None, &lab.token).await, Ok(Pushed::Done));
        assert_eq!((commit.0.len(), mirror.history().changes(&base, &commit).unwrap().len()), (64, 1));
    });
}
