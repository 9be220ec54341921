//! Holds the flags in `docs/configuration.md` against the command line.

use std::collections::BTreeSet;

use regex::Regex;

#[test]
fn the_manual_gives_each_setting_its_flag() {
    let help = assert_cmd::Command::new(env!("CARGO_BIN_EXE_bib")).arg("--help").output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let listed = Regex::new(r"(?m)^ +(?:-\w, )?--([a-z-]+)").unwrap();
    let without_a_key = ["config", "json", "plain", "once", "exit-status", "help", "version"];
    let real = listed.captures_iter(&help).map(|found| found.extract::<1>().1[0]);
    let real: BTreeSet<_> = real.filter(|flag| !without_a_key.contains(flag)).collect();

    let mut documented = BTreeSet::new();
    let rows = include_str!("../../docs/configuration.md").lines().map(|row| row.split('|').collect::<Vec<_>>());
    for cells in rows.filter(|cells| cells.len() == 6 && cells[1].contains('`')) {
        for flag in cells[3].split('`').filter_map(|word| word.strip_prefix("--")) {
            let stem = flag.trim_end_matches("-arg").replace('-', "_");
            assert!(cells[1].contains(&stem), "--{flag} stands beside{}", cells[1]);
            documented.insert(flag);
        }
    }
    assert_eq!(documented, real);
}
