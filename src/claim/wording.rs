//! What a claim says to people. The opening words are the Go bib's, which scripts may look for.

use crate::marker;
use crate::model::{Claim, ClaimStatus};

pub fn comment(claim: &Claim) -> String {
    let until = claim.expires_at.strftime("%Y-%m-%d %H:%M UTC");
    let opening = match (claim.status, &claim.url) {
        (ClaimStatus::Working, None) => {
            format!("I'm starting work on this issue. This claim lasts until {until}, and is renewed while I work.")
        }
        (ClaimStatus::Working, Some(url)) => {
            format!("I'm starting work on this issue again, to follow up on {url}. This claim lasts until {until}.")
        }
        (ClaimStatus::Done, Some(url)) => format!("Done — pull request: {url}"),
        (ClaimStatus::Done | ClaimStatus::Released, _) => "I have released my claim on this issue.".to_owned(),
    };
    let words = claim.detail.iter().fold(opening, |words, detail| format!("{words}\n\n{detail}"));
    marker::with_claim(&words, claim)
}
