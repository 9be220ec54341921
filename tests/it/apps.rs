//! bib as a GitHub App.

use serde_json::json;

use crate::support::github::{APP_LOGIN, Caller};
use crate::support::{Call, Fault, Script, World};

#[test]
fn an_app_commits_and_publishes_as_itself_and_the_agent_gets_neither_key_nor_token() {
    let world = World::new();
    let (issue, key) = (world.github.open_issue("Parser drops the last line"), world.bib.act_as_app());
    // Even a folder that the operator has opened does not give the key away.
    world.bib.configure(json!({"allow": {"read": [key.parent()]}}));
    world.agent.will(Script::new().shell(format!("cat {}", key.display())).then(Script::fix("a.txt", "a")));

    let run = world.bib.once(&[]).succeeded();

    let (pull, git, turn) = (world.github.pull_for(issue), world.github.git().open(), world.agent.turn(0));
    let commit = git.revparse_single(&pull.pull().head).unwrap().peel_to_commit().unwrap();
    for signature in [commit.author(), commit.committer()] {
        let signature = signature.to_string();
        assert!(signature.starts_with(APP_LOGIN) && signature.contains("@users.noreply."), "{signature}");
    }
    assert_eq!(pull.post.author, APP_LOGIN);
    assert!(!turn.ran[0].stdout.contains("PRIVATE KEY"), "{run}");
    assert!(!turn.process.environment.values().any(|value| value.contains("ghs_")));
    assert_eq!(world.github.count(Call::CreateToken), 1);
}

#[test]
fn a_token_is_renewed_in_the_middle_of_an_attempt_before_it_expires() {
    let world = World::new();
    let (issue, github) = (world.github.open_issue("Parser drops the last line"), world.github.clone());
    world.bib.act_as_app();
    let later = move || github.configure(|settings| settings.skew = jiff::SignedDuration::from_mins(50));
    world.agent.will(Script::fix("a.txt", "a").meanwhile(later));

    world.bib.once(&["--claim-timeout", "2h"]).succeeded();

    world.github.pull_for(issue);
    assert_eq!(world.github.count(Call::CreateToken), 2);
    assert!(world.github.requests().iter().all(|request| request.caller != Caller::Rejected));
}

#[test]
fn a_token_that_is_revoked_in_the_middle_of_an_attempt_is_replaced() {
    let world = World::new();
    let (issue, github) = (world.github.open_issue("Parser drops the last line"), world.github.clone());
    world.bib.act_as_app();
    world.github.fail_next(Call::CreateToken, Fault::Status(502));
    world.agent.will(Script::fix("a.txt", "a").meanwhile(move || github.revoke_tokens(APP_LOGIN)));

    world.bib.once(&[]).succeeded();

    world.github.pull_for(issue);
    assert_eq!(world.agent.turn_count(), 1);
}

#[test]
fn a_wrong_key_or_a_missing_installation_stops_bib_with_the_remedy() {
    let world = World::new();
    let key = world.bib.act_as_app();
    world.github.fail_next(Call::GetInstallation, Fault::Status(404));
    world.bib.run(&["run"]).exited(1).said("the app is installed on acme/widgets");
    world.github.fail_next(Call::CreateToken, Fault::Status(422));
    world.bib.run(&["run"]).exited(1).said("the app is installed on acme/widgets");
    fs_err::write(key, "not a key").unwrap();
    world.bib.run(&["run"]).exited(1).said("private_key_file");
}
