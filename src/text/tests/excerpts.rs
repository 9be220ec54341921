use proptest::prelude::*;

use super::{awkward_text, seeded};
use crate::text::{cut, head_and_tail, telling_part};

#[test]
fn cuts_say_that_they_cut() {
    assert_eq!([cut("長い話", 3), cut("長い話", 2), cut("長い話", 0)], ["長い話", "長…", ""]);
    assert_eq!(head_and_tail(&format!("start{}end", "-".repeat(92)), 40), "start\n[… 90 bytes left out …]\n--end");
}

#[test]
fn a_short_log_only_loses_its_decoration() {
    let log = "\u{feff}2026-01-02T03:04:05.6789012Z \x1b[32mCompiling\x1b[0m\r\n10%\r100%\r\n";
    assert_eq!(telling_part(log, 1000), "Compiling\n100%");
}

#[test]
fn a_long_log_keeps_its_errors_and_the_end_of_the_failed_step() {
    let noise = "Compiling quick-error v1\ntest reports an error ... ok\n".repeat(500);
    let cleanup = "Removing credentials\n".repeat(200);
    let log = format!("{noise}error[E0308]: mismatched types\n --> a.rs:3\n{noise}##[error]Exit code 1\n{cleanup}");
    let part = telling_part(&log, 1500);
    assert!(part.starts_with("[… 997 lines left out …]\n"), "{part}");
    assert!(part.contains("error[E0308]: mismatched types\n --> a.rs:3"), "{part}");
    assert!(part.ends_with("##[error]Exit code 1\n[… 200 lines left out …]"), "{part}");
}

#[test]
fn one_huge_line_does_not_crowd_out_the_rest() {
    let part = telling_part(&format!("FAILED a\n{}\n1 failed", "x".repeat(100_000)), 2000);
    assert!(part.starts_with("FAILED a\n") && part.ends_with("\n1 failed"), "{part}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn excerpts_keep_to_their_limits(text in awkward_text(), times in 1..8_usize, max in 0..300_usize) {
        let text = format!("{text}\nerror: x\n").repeat(times);
        prop_assert_eq!(cut(&text, max).chars().count(), max.min(text.chars().count()));
        prop_assert!(head_and_tail(&text, max).len() <= max);
        let part = telling_part(&text, max);
        prop_assert!(part.len() <= max && !part.contains(['\x1b', '\r']));
    }
}
