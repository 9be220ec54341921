//! Submodules and LFS objects.

use issue_bot::error::ErrorKind;
use issue_bot::git::{Checkout, Pushed, token_was_refused};

use serde_json::json;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::lab::*;
use crate::support::can_run;

#[test]
fn private_submodules_are_fetched_for_the_agent_but_not_at_its_word() {
    in_lab(async |lab| {
        let pin = |name: &str, commit: &str, url: &str| {
            format!(
                "git config -f .gitmodules submodule.{name}.path {name}; git config -f .gitmodules submodule.{name}.url {url}
                mkdir -p {name}; git update-index --add --cacheinfo 160000,{commit},{name}"
            )
        };
        let inner = lab.github.add_repository("acme/inner", &[("inner.txt", "deep\n")]);
        let vault = lab.github.add_repository("acme/vault", &[("vault.txt", "private\n")]);
        lab.github.add_repository("acme/kelp", &[("kelp.txt", "green\n")]);
        let path = lab.github.git_of("acme/kelp").unwrap().path;
        lab.sh(&format!("git clone -q '{}' kelp", path.display()));
        let grow = |change: &str| lab.sh(&format!("cd kelp; {change}; {COMMIT}; git push -q; git rev-parse HEAD"));
        let kelp = grow(&pin(
            "inner",
            &inner,
            &format!("{}/acme/inner.git", lab.github.url().replace("http://", "ssh://git@")),
        ));
        lab.script("bin/ssh", "echo 'Host key verification failed.' >&2; exit 255");
        lab.advance(&format!("{}; {}", pin("kelp", &kelp, "../kelp.git"), pin("gone", &inner, "../gone.git")));
        lab.github.configure(|settings| settings.private = true);

        let (mirror, base, worktree) = lab.start().await;
        assert_eq!(lab.agent(&worktree, "cat kelp/kelp.txt kelp/inner/inner.txt").await, "green\ndeep");
        assert!(lab.said().contains("`gone` stays empty"));

        let newer = grow("echo brown > kelp.txt");
        lab.advance(&pin("kelp", &newer, "../kelp.git"));
        worktree.catch_up(&mirror.fetch(None, None, &lab.token).await.unwrap(), &lab.token).await.unwrap();
        let merge = "git merge -q origin/main; git submodule -q update kelp; cat kelp/kelp.txt";
        assert_eq!(lab.agent(&worktree, merge).await, "brown");

        let greedy = lab.commit(&worktree, &base, &pin("vault", &vault, "../vault.git")).await;
        for _ in 0..2 {
            let scratch = mirror.scratch_checkout("checks", &greedy, &[], &lab.token).await.unwrap();
            assert_eq!(lab.agent(&scratch, "cat kelp/kelp.txt; ls vault").await, "brown");
        }
        assert!(
            lab.github.requests().iter().all(|request| !request.path.contains("vault") || request.login().is_none())
        );

        let dangling = lab.commit(&worktree, &base, &format!("(cd kelp; touch mine; {COMMIT})")).await;
        assert_eq!(
            mirror.scratch_checkout("checks", &dangling, &[], &lab.token).await.err().unwrap().kind,
            ErrorKind::Work
        );
    });
}

#[test]
fn lfs_objects_come_and_go_on_bibs_side() {
    if !can_run("git-lfs") {
        return;
    }
    in_lab(async |mut lab| {
        lab.use_local_remote(&lab.github.git().path);
        lab.advance("git lfs install --local; git lfs track '*.bin'; echo old picture > old.bin");
        lab.sh("git init -q --bare decoy");
        let (mirror, base, worktree) = lab.start().await;
        assert_eq!(lab.agent(&worktree, "cat old.bin").await, "old picture");

        let change = format!(
            "echo new picture > new.bin; git config -f .lfsconfig lfs.url 'file://{}/decoy'",
            lab.root.display()
        );
        let commit = lab.commit(&worktree, &base, &change).await;
        let mut added = String::new();
        mirror.history().added_text(None, &commit, &mut |_, text| added += &String::from_utf8_lossy(text)).unwrap();
        assert!(added.contains("new picture"), "the search for secrets reads the object");
        let scratch = mirror.scratch_checkout("checks", &commit, &[], &lab.token).await.unwrap();
        assert_eq!(lab.agent(&scratch, "cat new.bin").await, "new picture");

        assert_eq!(mirror.push(&commit, &branch(ONE), ONE, None, &lab.token).await, Ok(Pushed::Done));
        assert_eq!(
            lab.sh(r#"find "$ORIGIN/lfs/objects" -type f -exec cat {} + | sort; find decoy -path '*lfs*'"#),
            "new picture\nold picture"
        );
        let checkout = Checkout::discover(&lab.root.join("person")).unwrap();
        checkout.apply(&lab.workspace.directory, &base, &commit).await.unwrap();
        assert_eq!(lab.sh("cat person/new.bin"), "new picture");

        let swap = format!("echo third > third.bin; {COMMIT}; echo forge > \"$(grep -rl third ../1.git/lfs/objects)\"");
        lab.agent(&worktree, &swap).await;
        let refused = worktree.inspect(&base).await.unwrap_err();
        assert!(refused.kind == ErrorKind::Work && refused.message.contains("is damaged"), "{refused}");
    });
}

#[test]
fn an_lfs_server_on_another_host_gets_no_token_and_a_missing_object_stays_a_pointer() {
    if !can_run("git-lfs") {
        return;
    }
    in_lab(async |lab| {
        let (server, id) = (MockServer::start().await, "a".repeat(64));
        let missing =
            json!({"objects": [{"oid": id, "size": 1, "error": {"code": 404, "message": "Object does not exist"}}]});
        let reply = ResponseTemplate::new(200).set_body_raw(missing.to_string(), "application/vnd.git-lfs+json");
        Mock::given(matchers::any()).respond_with(reply).up_to_n_times(1).mount(&server).await;
        Mock::given(matchers::any()).respond_with(ResponseTemplate::new(401)).mount(&server).await;
        lab.advance(&format!(
            "echo '*.bin filter=lfs' > .gitattributes; git config -f .lfsconfig lfs.url {}
            printf 'version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 1\n' > a.bin",
            server.uri()
        ));

        let (_, base, worktree) = lab.start().await;
        assert!(lab.agent(&worktree, "cat a.bin").await.contains(&id) && lab.said().contains("stay pointers"));
        lab.open(None).await.worktree(TWO, &branch(TWO), &base, &lab.token).await.unwrap();

        let requests = server.received_requests().await.unwrap();
        assert!(requests.len() > 1 && requests.iter().all(|request| !request.headers.contains_key("authorization")));
        assert_eq!(lab.sh(&format!("grep -rl {} . || true", lab.token.expose())), "");
    });
}

#[test]
fn a_token_that_the_lfs_server_refuses_is_offered_once() {
    if !can_run("git-lfs") {
        return;
    }
    in_lab(async |mut lab| {
        let (_, base, worktree) = lab.start().await;
        let commit = lab.commit(&worktree, &base, "echo '*.bin filter=lfs' > .gitattributes; echo new > a.bin").await;
        let server = MockServer::start().await;
        Mock::given(matchers::any()).respond_with(ResponseTemplate::new(401)).up_to_n_times(10).mount(&server).await;
        lab.address = address(&format!("{}/acme/widgets.git", server.uri()), &server.uri());

        let error = lab.open(None).await.push(&commit, &branch(ONE), ONE, None, &lab.token).await.unwrap_err();

        let requests = server.received_requests().await.unwrap();
        assert_eq!(requests.iter().filter(|request| request.headers.contains_key("authorization")).count(), 1);
        assert!(token_was_refused(&error), "{error}");
    });
}
