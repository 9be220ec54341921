//! The hidden HTML comments by which bib knows its own writing on GitHub.
//!
//! It cannot go by login, since the operator often shares one with it. A marker says what a text is, not who
//! wrote it: `trust` decides whether its author counts.

use crate::model::{Claim, IssueNumber, RepoName, Token};

const CLAIM: &str = "<!-- issue-bot-claim:v1 ";
const NOTE: &str = "<!-- issue-bot-note:v1 ";
const PULL: &str = "<!-- issue-bot: ";
const END: &str = "-->";

/// Around the part of a pull request's body that bib keeps up to date.
pub const EVIDENCE_START: &str = "<!-- issue-bot-evidence -->";
pub const EVIDENCE_END: &str = "<!-- /issue-bot-evidence -->";
/// Ends the line that warns of an unverified change.
pub const WARNING: &str = "<!-- issue-bot-warning -->";

/// Splits a text that ends in the marker `kind` into the words before it and the marker's content.
fn closing<'a>(kind: &str, text: &'a str) -> Option<(&'a str, &'a str)> {
    let (words, content) = text.trim_end().strip_suffix(END)?.rsplit_once(kind)?;
    Some((words, content.trim()))
}

pub fn with_claim(words: &str, claim: &Claim) -> String {
    let json = serde_json::to_string(&Claim { comment_id: None, ..claim.clone() }).expect("a claim is plain data");
    // As Go writes it, so that nothing inside can close the comment.
    let json = json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    format!("{words}\n\n{CLAIM}{json} {END}")
}

pub fn claim(text: &str) -> Option<Claim> {
    let claim: Claim = serde_json::from_str(closing(CLAIM, text)?.1).ok()?;
    (claim.token.0.len() == 32 && claim.token.0.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(claim)
}

pub fn with_note(words: &str, note: &Token) -> String {
    format!("{words}\n\n{NOTE}{note} {END}")
}

/// The token and the words of a comment that bib wrote. A person who edits one may write below the marker,
/// so it need not come last; a quoted one does not start its line.
pub fn note(text: &str) -> Option<(Token, String)> {
    let (before, rest) = text.rsplit_once(&format!("\n{NOTE}"))?;
    let (token, after) = rest.split_once(END)?;
    Some((Token(token.trim().into()), format!("{}{after}", before.trim_end()).trim().into()))
}

pub fn is_bibs(text: &str) -> bool {
    claim(text).is_some() || note(text).is_some()
}

pub fn pull(repo: &RepoName, issue: IssueNumber) -> String {
    format!("{PULL}{repo}#{issue} {END}")
}

/// The issue that a pull request's body is marked with, in a repository of one of these names.
pub fn pull_issue(body: &str, names: &[RepoName]) -> Option<IssueNumber> {
    body.rsplit(PULL).take(body.matches(PULL).count()).find_map(|rest| {
        let (repo, issue) = rest.split_once(END)?.0.trim().split_once('#')?;
        issue.parse().ok().filter(|_| repo.parse().is_ok_and(|repo| names.contains(&repo)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::ClaimStatus;

    const FROM_GO: &str = "I'm starting work on this issue.\n\n<!-- issue-bot-claim:v1 {\"token\":\
        \"0123456789abcdef0123456789abcdef\",\"repo\":\"Acme/Reef\",\"issue\":7,\"status\":\"working\",\
        \"expires_at\":\"2027-01-02T15:04:05.123456789+01:00\",\"later\":true} -->\r\n";

    #[test]
    fn reads_the_go_bibs_claims() {
        let found = claim(FROM_GO).unwrap();
        assert_eq!((found.issue, found.status), (IssueNumber(7), ClaimStatus::Working));
        assert_eq!(found.expires_at, "2027-01-02T14:04:05.123456789Z".parse().unwrap());
        assert_eq!(claim(&format!("{FROM_GO}\nI quoted that.")), None);
    }

    #[test]
    fn a_record_from_a_later_release_leaves_the_lease_standing() {
        let found = claim(&FROM_GO.replace("\"later\":true", "\"job\":{\"status\":\"dreaming\"}")).unwrap();
        assert_eq!((found.status, found.job), (ClaimStatus::Working, None));
    }

    #[test]
    fn a_note_stays_bibs_when_edited_and_is_not_when_quoted() {
        let token = Token::random();
        let text = with_note("1. Do it", &token);
        assert_eq!(note(&format!("{text}\r\n2. And more")), Some((token, "1. Do it\r\n2. And more".into())));
        assert!(!is_bibs(&format!("> {}\n\n/bib yes", text.replace('\n', "\n> "))));
    }

    #[test]
    fn a_pull_request_is_marked_for_one_repository() {
        let names = ["acme/reef".parse().unwrap()];
        assert_eq!(pull_issue("Fixes #3\n\n<!-- issue-bot: Acme/Reef#3 -->\nP.S.", &names), Some(IssueNumber(3)));
        assert_eq!(pull_issue("<!-- issue-bot: other/reef#3 -->", &names), None);
        assert_eq!(pull_issue("acme/reef#3 -->", &names), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_text_breaks_out_of_a_claim(text in r#"(-->|<!--|<!-- issue-bot-claim:v1 |["{}&\\\n]|.){0,30}"#) {
            let written = Claim { detail: Some(text.clone()), ..claim(FROM_GO).unwrap() };
            let comment = with_claim(&text, &written);
            prop_assert_eq!(comment[text.len()..].matches(END).count(), 1);
            prop_assert_eq!(claim(&comment), Some(written));
        }
    }
}
