//! Finds the receipt among an agent's words, and says what is wrong with it.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::{Receipt, ReceiptStatus};

const MARKER: &str = "ISSUE_RESULT";
/// Far more than GitHub would take of it.
pub const MAX_BYTES: usize = 1 << 20;

/// Keeps only what follows the last marker that starts a line.
#[derive(Default)]
pub struct Finder {
    after_marker: Option<String>,
}

impl Finder {
    pub fn line(&mut self, line: &str) {
        let dressed = undress(line).strip_prefix(MARKER).map(undress);
        // Prose that opens with the marker in backticks is about the receipt, and does not replace it.
        let rest = dressed.filter(|rest| line.starts_with(MARKER) || rest.is_empty() || rest.starts_with('{'));
        match (rest, &mut self.after_marker) {
            (Some(rest), kept) => *kept = Some(rest.into()),
            (None, Some(kept)) if kept.len() < MAX_BYTES => kept.extend(["\n", line]),
            (None, _) => {}
        }
    }

    /// An `Err` is in words for the agent.
    pub fn finish(self) -> Result<Receipt, String> {
        let text = self.after_marker.ok_or(format!("no line of the reply starts with `{MARKER}`"))?;
        let json = escape_line_breaks(undress(&text));
        if !json.starts_with('{') {
            return Err(format!("`{MARKER}` is not followed by a JSON object"));
        }
        // Whatever follows the object, such as the end of a fence, is left unread.
        let mut object: Value = read(&mut serde_json::Deserializer::from_str(&json))?;
        let mut recipe = None;
        if object["status"] == "recipe" {
            recipe = Some(read(&object)?);
            object["tests"] = Value::Null;
        }
        validate(Receipt { recipe, ..read(&object)? })
    }
}

fn read<'de, T: Deserialize<'de>>(json: impl Deserializer<'de>) -> Result<T, String> {
    serde_path_to_error::deserialize(json)
        .map_err(|error| format!("the JSON after `{MARKER}` is not a valid receipt: {error}"))
}

/// Drops the Markdown that models put before the marker and before the JSON.
fn undress(text: &str) -> &str {
    let dressing = |c: char| c.is_whitespace() || "`~*:".contains(c);
    let bare = text.trim_start_matches(dressing);
    bare.strip_prefix("json").map_or(bare, |rest| rest.trim_start_matches(dressing))
}

/// Models break long strings over lines, which JSON forbids.
fn escape_line_breaks(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut result = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\n' if in_string => result.push_str("\\n"),
            '\t' if in_string => result.push_str("\\t"),
            _ => result.push(c),
        }
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
    }
    result
}

fn validate(mut receipt: Receipt) -> Result<Receipt, String> {
    receipt.tests.retain(|test| !test.trim().is_empty());
    let solved = receipt.status == ReceiptStatus::Solved;
    if receipt.detail.trim().is_empty() {
        Err("the receipt's `detail` is blank".into())
    } else if solved && receipt.title.trim().is_empty() {
        Err("a `solved` receipt needs a `title`".into())
    } else if solved && receipt.tests.is_empty() {
        Err("a `solved` receipt needs at least one entry in `tests`, saying what was run and what came of it".into())
    } else {
        Ok(receipt)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn find(reply: &str) -> Result<Receipt, String> {
        let mut finder = Finder::default();
        reply.lines().for_each(|line| finder.line(line));
        finder.finish()
    }

    const DRESSINGS: [&str; 8] = [
        "ISSUE_RESULT %",
        "Done.\n```\nISSUE_RESULT %\n```\nWarning: a hook failed.",
        "`ISSUE_RESULT %`",
        "  **ISSUE_RESULT:** %",
        "ISSUE_RESULT\n```json\n%\n```",
        "```json ISSUE_RESULT %```",
        "ISSUE_RESULT {\"status\":\"plan\",\"detail\":\"An earlier one\"}\nISSUE_RESULT %",
        "ISSUE_RESULT %\n`ISSUE_RESULT` is above.",
    ];

    #[test]
    fn a_string_may_run_over_lines() {
        let receipt = find("ISSUE_RESULT {\"status\":\"blocked\",\n\"detail\":\"one \\\"\n\ttwo\"}").unwrap();
        assert_eq!(receipt.detail, "one \"\n\ttwo");
    }

    #[test]
    fn a_bad_receipt_is_explained() {
        for (reply, complaint) in [
            (r#"I end with ISSUE_RESULT {"status":"blocked","detail":"d"}"#, "no line"),
            ("ISSUE_RESULT {\"status\":\"blocked\",\"detail\":\"d\"}\nISSUE_RESULT solved", "not followed by"),
            (r#"ISSUE_RESULT {"status":"fixed","detail":"d"}"#, "expected one of `solved`"),
            (r#"ISSUE_RESULT {"status":"solved","detail":"d","tests":"ran"}"#, "tests: invalid type"),
            (r#"ISSUE_RESULT {"status":"blocked","detail":" "}"#, "`detail`"),
            (r#"ISSUE_RESULT {"status":"solved","detail":"d","tests":["ran"]}"#, "`title`"),
            (r#"ISSUE_RESULT {"status":"solved","title":"t","detail":"d","tests":[" "]}"#, "`tests`"),
        ] {
            let error = find(reply).unwrap_err();
            assert!(error.contains(complaint), "{reply}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_receipt_survives_any_dressing(detail in "x(?s:.)*", dressing in 0..DRESSINGS.len(), pretty: bool) {
            let json = serde_json::json!({"status": "blocked", "detail": detail});
            let json = if pretty { format!("{json:#}") } else { json.to_string() };
            prop_assert_eq!(find(&DRESSINGS[dressing].replace('%', &json)).unwrap().detail, detail);
        }
    }
}
