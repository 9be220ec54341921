//! The user's checkout, and the Go bib's workspace.

use issue_bot::git::{Checkout, Inspection, convert_go_clone};
use issue_bot::model::CommitId;

use super::lab::*;

#[test]
fn discovery_works_from_anywhere_in_a_repository() {
    in_lab(async |lab| {
        lab.sh(r#"git clone -qo upstream "$ORIGIN" mine; git clone -q --bare "$ORIGIN" bare; git init -q lonely
            for r in mine:upstream bare:origin; do git -C ${r%:*} remote set-url ${r#*:} gh:acme/widgets; done
            git config --global url.git@github.com:.insteadOf gh:
            mkdir mine/deep; git -C mine worktree add -q ../linked"#);
        let discover = |path: &str| Checkout::discover(&lab.root.join(path));
        for (path, root) in [("mine/deep", Some("mine")), ("linked", Some("linked")), ("bare", None)] {
            let found = discover(path).unwrap();
            assert_eq!((&*found.remote, found.root), ("git@github.com:acme/widgets", root.map(|it| lab.root.join(it))));
            assert_eq!(found.remote_head, root.map(|_| main_branch()));
        }
        lab.sh("git -C mine remote add other /elsewhere");
        for (path, cause) in [("home", "not in a git repository"), ("lonely", "no remote"), ("mine", "several remotes")]
        {
            assert!(discover(path).unwrap_err().message.contains(cause), "{path}");
        }
    });
}

#[test]
fn the_first_start_takes_the_remotes_branch_from_the_checkout_and_nothing_else() {
    in_lab(async |mut lab| {
        lab.advance("echo old > old");
        lab.advance("rm old; head -c 300000 /dev/urandom > large");
        // What the remote, the only bare repository to send anything, sends is copied to `sent-true`.
        lab.sh(r#"git -C "$ORIGIN" config uploadpack.allowFilter true
            git config --global uploadpack.packObjectsHook 'sh -c '\''"$@" | tee -a "$LAB/sent-$(git config core.bare)"'\'' -'"#);
        lab.use_local_remote(&lab.github.git().path);
        for options in ["", "--depth=1", "--filter=blob:none"] {
            lab.sh(&format!(
                r#"git clone -q {options} "file://$ORIGIN" mine; cd mine
                echo CANARY > .env; git stash -qu; echo CANARY > private; {COMMIT}; : > ../sent-true"#
            ));
            let tip = lab.advance(&format!("echo '{options}' > newer"));
            let files = "find mine -type f -exec cksum {} +";
            let before = lab.sh(files);

            let mirror = lab.open(Some(&Checkout::discover(&lab.root.join("mine")).unwrap())).await;
            assert_eq!(mirror.fetch(None, None, &lab.token).await.unwrap().base, tip);

            assert_eq!(lab.sh(files), before);
            let downloaded = fs_err::metadata(lab.root.join("sent-true")).unwrap().len();
            assert!((1..10_000).contains(&downloaded), "{options}: {downloaded} bytes");
            let objects = lab.sh(r#"rm -rf mine; cd "$CLONE"; git fsck; test ! -e shallow; git cat-file --batch-all-objects --batch; rm -rf "$CLONE""#);
            assert!(objects.contains("\nold\n") && !objects.contains("CANARY"), "{options}");
        }
    });
}

#[test]
fn what_the_remote_has_withdrawn_does_not_stay_in_the_clone() {
    in_lab(async |lab| {
        let withdrawn = lab.advance("echo CANARY > key");
        lab.sh(r#"git -C "$ORIGIN" update-ref refs/heads/main main~"#);
        let mirror = lab.open(Some(&Checkout::discover(&lab.root.join("person")).unwrap())).await;
        mirror.fetch(None, None, &lab.token).await.unwrap();
        assert!(!mirror.history().has(&withdrawn));
    });
}

#[test]
fn apply_picks_the_commits_or_changes_nothing() {
    in_lab(async |lab| {
        let (mirror, base, worktree) = lab.start().await;
        let hook = "mkdir hooks; printf '#!/bin/sh\ntouch ran' > hooks/post-commit; chmod +x hooks/*; touch target; git add -f target";
        lab.commit(&worktree, &base, hook).await;
        let head = lab.commit(&worktree, &base, "echo hello > greeting.txt").await;
        let checkout = Checkout::discover(&lab.root.join("person")).unwrap();
        let apply = async |head: &CommitId| checkout.apply(&lab.workspace.directory, &base, head).await;
        let state = || lab.sh("cd person; git rev-parse HEAD; git status --ignored; cat greeting.txt");

        for (change, cause) in [
            ("echo mine > greeting.txt", "uncommitted"),
            ("git commit -qam Mine", "does not apply"),
            ("git reset -q --hard HEAD~; echo precious > target", "overwrite `target`"),
        ] {
            lab.sh(&format!("cd person; {change}"));
            let before = state();
            assert!(apply(&head).await.unwrap_err().message.contains(cause), "{cause}");
            assert_eq!(state(), before);
        }
        lab.sh("cd person; rm target; git config core.hooksPath hooks");
        assert_eq!([apply(&head).await, apply(&head).await], [Ok(2), Ok(0)]);
        assert_eq!(lab.sh("cd person; git status --porcelain; cat greeting.txt"), "hello");

        lab.advance(&format!("git reset -q --hard {base}; echo farewell > greeting.txt"));
        worktree.catch_up(&mirror.fetch(None, None, &lab.token).await.unwrap(), &lab.token).await.unwrap();
        let merged = lab.commit(&worktree, &base, "git merge -q origin/main || echo both > greeting.txt").await;
        assert_eq!((apply(&merged).await, &*lab.sh("cat person/greeting.txt")), (Ok(1), "both"));
    });
}

fn converts(layout: &'static str) {
    in_lab(async |lab| {
        lab.sh(&format!("git init -q kelp; cd kelp; touch leaf; {COMMIT}"));
        let base = lab.advance(r#"git submodule add -q "$LAB/kelp""#);
        let head = lab.sh(&format!(
            r#"{layout}; cd "$CLONE"; git branch {}; git worktree add -qb {} "$CLONE-issues/1"; cd "$CLONE-issues/1"
            git submodule -q update --init; touch committed; {COMMIT}; echo staged > staged; git add staged; echo edit > greeting.txt
            git config core.fsmonitor 'touch "$LAB/ran"'; git rev-parse HEAD"#,
            branch(TWO),
            branch(ONE)
        ));
        let unfinished = [(ONE, branch(ONE)), (TWO, branch(TWO))];
        lab.sh(r#"mkdir "$CLONE-issues/2.git.converting"; ln -s /nowhere "$CLONE-issues/2.git""#);
        convert_go_clone(&lab.workspace, &unfinished, &lab.events).await.expect_err("something is in the way");
        lab.sh(r#"rm "$CLONE-issues/2.git""#);
        for _ in 0..2 {
            convert_go_clone(&lab.workspace, &unfinished, &lab.events).await.unwrap();
        }
        lab.sh(r#"test ! -e ran -a -e "$CLONE.go-backup/greeting.txt"; rm -rf "$CLONE.go-backup" var/state/repository.git"#);

        let (mirror, _, worktree) = lab.start().await;
        let state = worktree.state().await.unwrap();
        assert_eq!((state.head.0, state.uncommitted), (head, vec![" M greeting.txt".into(), "A  staged".into()]));
        lab.commit(&worktree, &base, "git fsck; git -C kelp fsck").await;
        let second = mirror.worktree(TWO, &branch(TWO), &base, &lab.token).await.unwrap();
        assert_eq!(second.inspect(&base).await, Ok(Inspection::Commit(base)));
    });
}

#[test]
fn a_go_clone_is_converted_with_its_commits_and_edits() {
    converts(r#"git clone -q "$ORIGIN" "$CLONE""#);
}

#[test]
fn a_go_worktree_of_a_bare_clone_is_converted_too() {
    converts(
        r#"git clone -q --bare "$ORIGIN" var/state/repository.git; git -C var/state/repository.git worktree add -qd "$CLONE""#,
    );
}
