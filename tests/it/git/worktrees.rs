//! Making, judging and mending worktrees.

use issue_bot::error::ErrorKind;
use issue_bot::git::{CaughtUp, Checkout, Inspection};

use super::lab::*;

#[test]
fn inspection_sees_through_an_agents_tricks() {
    in_lab(async |lab| {
        lab.advance("touch second");
        let (_mirror, base, worktree) = lab.start().await;
        let after = async |script: &str| {
            lab.agent(&worktree, script).await;
            worktree.inspect(&base).await
        };
        assert_eq!(after("mkdir target; touch target/out").await, Ok(Inspection::Commit(base.clone())));
        let hidden = "git config status.showUntrackedFiles no; touch 'my notes'; echo x >> greeting.txt";
        assert_eq!(after(hidden).await, Ok(Inspection::Uncommitted(" M greeting.txt\n?? my notes".into())));
        assert_eq!(after("git add -A; git checkout -qb other").await, Ok(Inspection::OffBranch("other".into())));
        let grafted = format!("git checkout -q -; git commit -q --amend -m Anew; git replace --graft HEAD {base}");
        assert_eq!(after(&grafted).await, Ok(Inspection::Rewritten));

        let forged = format!(
            r"tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse :greeting.txt) | git mktree)
            git reset -q --soft $(git commit-tree -p {base} -m Forged $tree); git commit -qm Innocent"
        );
        let refused = after(&forged).await.unwrap_err();
        assert!(refused.kind == ErrorKind::Work && refused.to_string().contains("hasDotgit"), "{refused}");
    });
}

#[test]
fn links_in_a_worktree_lead_bib_nowhere() {
    in_lab(async |lab| {
        let (mirror, base, worktree) = lab.start().await;
        let private = lab.sh(
            "cd person; echo private > p; git add p; git commit -qm Private; touch .git/x.lock; git rev-parse HEAD",
        );
        let person = lab.root.join("person");
        let person = person.display();
        let before = lab.sh("find person -type f -exec cksum {} +");

        let borrow = format!(
            "echo '{person}/.git/objects' >> ../1.git/objects/info/alternates; echo {private} > ../1.git/refs/heads/{}",
            branch(ONE)
        );
        lab.agent(&worktree, &borrow).await;
        assert!(worktree.inspect(&base).await.is_err());
        assert!(!mirror.history().has(&issue_bot::model::CommitId(private)));

        let links = format!(
            "echo {base} > ../1.git/refs/heads/{}; ln -sf '{person}/p' .git; cd ../1.git; rm -r refs/remotes
            ln -sf '{person}/p' global-config; ln -s '{person}/.git' link; ln -s '{person}/.git/refs/heads' refs/remotes",
            branch(ONE)
        );
        lab.agent(&worktree, &links).await;
        let worktree = mirror.worktree(ONE, &branch(ONE), &base, &lab.token).await.unwrap();
        let tips = mirror.fetch(None, None, &lab.token).await.unwrap();
        assert_eq!(worktree.catch_up(&tips, &lab.token).await.unwrap_err().kind, ErrorKind::Issue);
        assert_eq!(lab.sh("find person -type f -exec cksum {} +"), before);
    });
}

#[test]
fn agents_get_the_operators_settings_less_credentials() {
    in_lab(async |lab| {
        lab.sh(r#"mkdir -p home/.config/git; echo '*.swp' > home/.config/git/ignore
            set_() { git config --global "$@"; }
            set_ alias.hello '!echo "hi\there"'; set_ user.name Global; set_ github.login CANARY
            set_ http.extraHeader 'Authorization: CANARY'; set_ url.https://CANARY@example.com/.insteadOf x:
            set_ http.proxy me:CANARY@127.0.0.1:1; set_ credential.helper '!echo CANARY'; set_ alias.up 'push https://CANARY@example.com'
            cd person; git config user.name 'Zoë "Z"'; git config user.email zoe@example.com"#);
        let mirror = lab.open(Some(&Checkout::discover(&lab.root.join("person")).unwrap())).await;
        lab.sh("git config --global --remove-section http");
        let base = mirror.fetch(None, None, &lab.token).await.unwrap().base;
        let worktree = mirror.worktree(ONE, &branch(ONE), &base, &lab.token).await.unwrap();

        assert!(!lab.agent(&worktree, "git config --list; env").await.contains("CANARY"));
        let script = "git config alias.hello; touch a.swp; git status --porcelain; git config user.name";
        assert_eq!(lab.agent(&worktree, script).await, "!echo \"hi\\there\"\nZoë \"Z\"");
    });
}

#[test]
fn a_repositorys_own_hooks_run_for_its_issue_alone() {
    in_lab(async |lab| {
        lab.script("person/.husky/commit-msg", r#"echo 'Checked-by: hook' >> "$1""#);
        lab.advance(":");
        let (mirror, base, first) = lab.start().await;
        let second = mirror.worktree(TWO, &branch(TWO), &base, &lab.token).await.unwrap();
        let hooked = lab.commit(&first, &base, "git config core.hooksPath .husky; touch a").await;
        let plain = lab.commit(&second, &base, "touch a").await;
        let message =
            |commit| mirror.history().new_commits(commit, std::slice::from_ref(&base)).unwrap().remove(0).message;
        assert_eq!([message(&hooked), message(&plain)], ["Work\nChecked-by: hook\n", "Work\n"]);
    });
}

#[test]
fn a_restart_clears_leftovers_and_deletes_nothing_unknown() {
    in_lab(async |lab| {
        lab.sh(r#"mkdir -p "$CLONE" "$CLONE-issues/1"; touch "$CLONE/stray" "$CLONE-issues/1/stray""#);
        let (mirror, base, worktree) = lab.start().await;
        assert_eq!(lab.sh("find var/checkout-issues/aside -name stray").lines().count(), 2);
        lab.agent(&worktree, r#"touch notes Cargo.lock "$(git rev-parse --git-path index.lock)""#).await;
        drop((mirror, worktree));
        lab.sh(r#"cd "$CLONE"; touch shallow.lock refs/heads/empty; rm HEAD
            cd "$CLONE-issues"; mkdir 2 2.git; touch 2.incomplete 2/half 2.git/HEAD"#);

        let (mirror, _, worktree) = lab.start().await;
        assert!(!worktree.is_new() && mirror.existing_worktree(TWO, &branch(TWO)).is_none());
        let commit = lab.commit(&worktree, &base, "test -e notes -a -e Cargo.lock").await;
        let second = mirror.worktree(TWO, &branch(TWO), &base, &lab.token).await.unwrap();
        assert!(second.is_new() && second.state().await.unwrap().uncommitted.is_empty());

        lab.sh("rm -r var/checkout-issues/1");
        assert_eq!(lab.start().await.2.inspect(&base).await, Ok(Inspection::Commit(commit)));
    });
}

#[test]
fn pruning_drops_rejected_commits_and_nothing_that_a_worktree_needs() {
    in_lab(async |lab| {
        let (mirror, base, first) = lab.start().await;
        let rejected = lab.commit(&first, &base, "echo secret > key; echo shared > both").await;
        lab.commit(&first, &base, &format!("git reset -q --hard {base}; touch clean")).await;
        let second = mirror.worktree(TWO, &branch(TWO), &base, &lab.token).await.unwrap();
        lab.agent(&second, &format!("echo shared > both; {COMMIT}")).await;
        mirror.set_worktree_aside(TWO).await.unwrap();
        lab.sh("cd person; git commit -q --amend -m Rewritten; git push -qf origin HEAD");
        assert_ne!(mirror.fetch(None, None, &lab.token).await.unwrap().base, base);

        mirror.prune().await.unwrap();

        assert!(!mirror.history().has(&rejected) && mirror.history().has(&base));
        lab.agent(&first, "git fsck --connectivity-only").await;
        assert_eq!(lab.sh("cd var/checkout-issues/aside/*/2; git show HEAD:both"), "shared");
    });
}

#[test]
fn a_conflict_with_the_remote_branch_leaves_the_worktree_as_it_was() {
    in_lab(async |lab| {
        let (mirror, base, worktree) = lab.start().await;
        lab.commit(&worktree, &base, "echo ours > greeting.txt").await;
        lab.agent(&worktree, "touch draft; echo more >> .gitignore").await;
        let newer = lab.advance("touch newer");
        lab.advance(&format!("git checkout -qb {}; echo theirs > greeting.txt", branch(ONE)));
        let before = worktree.state().await.unwrap();

        let tips = mirror.fetch(Some(&branch(ONE)), None, &lab.token).await.unwrap();
        assert_eq!(worktree.catch_up(&tips, &lab.token).await, Ok(CaughtUp::NeedsMerge));

        assert_eq!(worktree.state().await.unwrap(), before);
        assert_eq!(lab.agent(&worktree, &format!("git merge -q {newer}; git rev-parse origin/main")).await, newer.0);
    });
}

#[test]
fn a_scratch_checkout_keeps_what_it_is_told_to_and_nothing_else() {
    in_lab(async |lab| {
        let (mirror, base, worktree) = lab.start().await;
        let commit = lab.commit(&worktree, &base, "touch new").await;
        let scratch = mirror.scratch_checkout("checks", &commit, &[], &lab.token).await.unwrap();
        let written = || fs_err::metadata(scratch.path().join(".gitignore")).unwrap().modified().unwrap();
        let first_written = written();
        let meddle = "mkdir target; touch target/out junk; echo junk > \"$(git rev-parse --git-path info/exclude)\"
            echo changed > greeting.txt; git update-index --skip-worktree greeting.txt";
        lab.agent(&scratch, meddle).await;

        let again = mirror.scratch_checkout("checks", &base, &["target"], &lab.token).await.unwrap();

        assert_eq!(
            lab.agent(&again, "ls . target; cat greeting.txt").await,
            ".:\ngreeting.txt\ntarget\n\ntarget:\nout\ngoodbye"
        );
        assert_eq!((written(), again.state().await.unwrap().head), (first_written, base));
    });
}

#[test]
fn a_throwaway_leaves_nothing() {
    in_lab(async |lab| {
        let (mirror, base, worktree) = lab.start().await;
        let throwaway = mirror.throwaway(ONE, &branch(ONE), &base, &lab.token).await.unwrap();
        let on = lab.agent(&throwaway, &format!("touch plan; {COMMIT}; git branch --show-current")).await;
        let path = throwaway.path().to_owned();
        drop(throwaway);
        assert_eq!((on, path.exists(), worktree.state().await.unwrap().head), (branch(ONE).0, false, base));
    });
}
