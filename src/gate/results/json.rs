//! The JSON summaries of Jest, Vitest and RSpec, and the lines of JSON that bib's own reporters write.

use std::io::BufRead;

use serde::Deserialize;

use super::{Collector, Status, lines_of};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Summary {
    /// Jest's and Vitest's.
    test_results: Vec<TestFile>,
    /// RSpec's.
    examples: Vec<Example>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TestFile {
    name: String,
    status: Status,
    message: Option<String>,
    assertion_results: Vec<Assertion>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Assertion {
    ancestor_titles: Vec<String>,
    title: String,
    status: Option<Status>,
    failure_messages: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Example {
    file_path: String,
    description: String,
    full_description: String,
    status: Status,
    exception: Option<Exception>,
}

#[derive(Deserialize)]
struct Exception {
    message: String,
}

pub fn read_summary(content: impl BufRead, tests: &mut Collector) {
    let Summary { test_results, examples } = serde_json::from_reader(content).unwrap_or_default();
    for TestFile { name: file, status, message, assertion_results } in &test_results {
        for Assertion { ancestor_titles, title, status, failure_messages } in assertion_results {
            let parts = [file].into_iter().chain(ancestor_titles).chain([title]).map(String::as_str);
            let message = failure_messages.as_deref().unwrap_or_default().join("\n");
            tests.add(parts, status.unwrap_or(Status::Skipped), &message);
        }
        // The file did not load, or a hook failed.
        if *status == Status::Failed && !assertion_results.iter().any(|test| test.status == Some(Status::Failed)) {
            tests.add([file.as_str()], Status::Failed, message.as_deref().unwrap_or_default());
        }
    }
    for Example { file_path, description, full_description, status, exception } in &examples {
        let group = full_description.strip_suffix(description).unwrap_or_default();
        // RSpec names an example without a description after its line, which any edit above it moves.
        let title = if description.starts_with("example at ") { "example" } else { description };
        let message = exception.as_ref().map_or("", |exception| &exception.message);
        tests.add([file_path.trim_start_matches("./"), group, title], *status, message);
    }
}

#[derive(Deserialize)]
struct Event {
    name: Vec<String>,
    status: Status,
    #[serde(default)]
    message: String,
}

pub fn read_events(content: impl BufRead, tests: &mut Collector) {
    for Event { name, status, message } in lines_of(content).flat_map(|line| serde_json::from_str(&line)) {
        tests.add(name.iter().map(String::as_str), status, &message);
    }
}
