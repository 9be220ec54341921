//! `samples/` has what the runners really wrote. `tests/it/gate/runners.rs` starts the runners themselves.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SAMPLES: [(&str, &str); 8] = [
    ("cargo.log", include_str!("samples/cargo.log")),
    ("nextest.log", include_str!("samples/nextest.log")),
    ("go.log", include_str!("samples/go.log")),
    ("go-json.log", include_str!("samples/go-json.log")),
    ("tape.log", include_str!("samples/tape.log")),
    ("node-tap.log", include_str!("samples/node-tap.log")),
    ("surefire.xml", include_str!("samples/surefire.xml")),
    ("dotnet.trx", include_str!("samples/dotnet.trx")),
];

fn read(file: &str, content: &[u8]) -> TestResults {
    let mut tests = Collector::new(Path::new("/checkout"));
    if file.ends_with(".log") {
        tests.read_log(&String::from_utf8_lossy(content));
    } else {
        tests.read_report(file, content);
    }
    tests.finish()
}

fn listing(results: &TestResults) -> String {
    let line = |(name, Tally { passed, failed, skipped, message }): (&TestName, &Tally)| {
        let counts = [("passed ", passed), ("FAILED ", failed), ("skipped ", skipped)];
        let words: String = counts.map(|(word, count)| word.repeat(*count as usize)).concat();
        format!("{words}{name} {}", message.lines().next().unwrap_or_default()).trim_end().to_owned() + "\n"
    };
    results.tests.iter().map(line).collect()
}

#[test]
fn real_output_is_read() {
    let section = |(file, text): (&str, &str)| format!("{file}\n{}\n", listing(&read(file, text.as_bytes())));
    insta::assert_snapshot!(SAMPLES.map(section).concat());
}

#[test]
fn colours_and_windows_line_ends_change_nothing() {
    for (file, text) in SAMPLES.iter().filter(|(file, _)| file.ends_with(".log") && !file.contains("json")) {
        let dressed = text.replace('\n', "\r\n").replace("ok", "\x1b[32mok\x1b[0m");
        assert_eq!(read(file, dressed.as_bytes()), read(file, text.as_bytes()), "{file}");
    }
}

#[test]
fn ordinary_output_names_no_tests() {
    let log = "ok\nok so far\nPASS: the demo\n1/2 done OK 0.1s\ntest run ... started\nA#test_b = 0.1 s = .\n";
    assert_eq!(listing(&read("a.log", log.as_bytes())), "");
}

#[test]
fn a_test_program_that_stops_early_has_failed() {
    for tap in ["1..2\nok 1 - first\n", "ok 1 - first\n"] {
        let results = read("perl/t/a.t", tap.as_bytes());
        assert!(listing(&results).starts_with("FAILED t/a.t > (runs to its end)"), "{results:?}");
    }
    assert!(read("a.log", b"# Running:\n\nA#test_b = 0.00 s = .\nA#test_c = ").any_failed());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_report_gives_printable_names_or_none(sample in 0..SAMPLES.len(), at: proptest::sample::Index, noise: Vec<u8>) {
        let (file, text) = SAMPLES[sample];
        let (head, tail) = text.as_bytes().split_at(at.index(text.len()));
        for file in [file, "a.json", "a.jsonl", "a.tap"] {
            for TestName(name) in read(file, &[head, &noise, tail].concat()).tests.keys() {
                prop_assert!(!name.is_empty() && name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control));
            }
        }
    }
}
