//! What must never be pushed.

use issue_bot::model::Secret;
use issue_bot::text::Secrets;
use serde_json::json;

use super::project::Project;

#[tokio::test]
async fn the_screen_stops_new_secrets_foreign_closings_and_conflict_markers() {
    let key = |seed: &str| format!("ghp_{}", seed.repeat(6));
    let pem = |body: &str| format!("-----BEGIN {0} KEY-----\n{1}\n-----END {0} KEY-----\n", "PRIVATE", body.repeat(8));
    let (old, new, known) = (key("a1B2c3"), key("d4E5f6"), "correct horse battery staple");
    let project = Project::new(&[("deep/fixture", &format!("{old}\n")), ("old.pem", &pem("b2xk"))], json!({})).await;
    let (secrets, repo) = (Secrets::default().with([Secret::new(known)]), "acme/reef".parse().unwrap());
    let commit = |message: &str| format!("git add -A; git commit -q --allow-empty -m '{message}'");
    let cases = [
        (format!("echo {new} > a; {}; rm a", commit("Try")), Some("a GitHub token in `a`")),
        (format!("touch {new}; {}; rm {new}", commit("Try")), Some("in the name of")),
        (commit(known), Some("in its message")),
        (format!("{} --author='A <{new}@example.com>'", commit("Try")), Some("in its author")),
        (format!("echo {old} {new} > deep/fixture"), Some("Rewrite your unpushed commits")),
        (format!("printf %s '{}' > new.pem", pem("bmV3")), Some("a private key")),
        (commit("Fixes #99"), Some("closes `#99`")),
        ("printf '%s\\n' '<<<<<<< HEAD' a > greeting.txt".into(), Some("conflict markers")),
        (
            format!(
                "echo key={old} > copy; cp old.pem copy.pem; printf 'A\\n=======\\n' > a.md; {}",
                commit("Fixes #9")
            ),
            None,
        ),
    ];
    for (issue, (script, expected)) in (1..).zip(cases) {
        let change = project.commit(issue, &script).await;
        let detail =
            project.gate.screen(&change, &[], &repo, &secrets).await.unwrap().map(|it| it.summary + &it.detail);
        assert_eq!(detail.is_some(), expected.is_some(), "{script}: {detail:?}");
        let detail = detail.unwrap_or_default();
        assert!(
            detail.contains(expected.unwrap_or_default()) && !detail.contains(&new) && !detail.contains(known),
            "{detail}"
        );
        if issue == 1 {
            let published = [change.head.clone()];
            assert_eq!(project.gate.screen(&change, &published, &repo, &secrets).await.unwrap(), None);
        }
    }
}
