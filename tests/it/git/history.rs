//! Reading the clone.

use issue_bot::git::{ChangeKind, History, PathEdit};
use issue_bot::model::CommitId;

use super::lab::*;

fn added(history: &History, from: Option<&CommitId>, to: &CommitId) -> Vec<String> {
    let mut lines = Vec::new();
    history.added_text(from, to, &mut |path, text| lines.push(format!("{path}: {}", text.escape_ascii()))).unwrap();
    lines
}

#[test]
fn added_text_is_what_is_new_however_it_is_stored() {
    in_lab(async |lab| {
        let base = lab.advance("seq 300000 > large; echo moved > before; echo '* -diff' > .gitattributes");
        let head =
            lab.advance(r"echo key >> large; mv before after; echo hello >> greeting.txt; printf 'a\0b\nc' > binary");
        lab.sh("cd person; git checkout -qb side HEAD~; echo side > side; git add -A; git commit -qm Side; git checkout -q main");
        let merge = lab.advance("git merge -q --no-commit side; echo slipped in >> side");
        let history = lab.start().await.0.history();

        assert_eq!(added(&history, Some(&base), &head), [r"binary: a\x00b\nc", "greeting.txt: hello", "large: key"]);
        assert_eq!(added(&history, None, &merge), ["side: slipped in"]);
        assert_eq!(added(&history, None, &base).len(), 300_002);
        let new = history.new_commits(&merge, &[head, CommitId("f".repeat(40))]).unwrap();
        assert_eq!(new.iter().map(|commit| commit.message.trim()).collect::<Vec<_>>(), ["Side", "Work"]);
    });
}

#[test]
fn changes_patches_and_overlays_agree() {
    in_lab(async |lab| {
        let base = lab.advance("mkdir tests; touch tests/old spec");
        let head = lab.advance("rm tests/old spec; mkdir spec; echo é | tee tests/né spec/new greeting.txt");
        let history = lab.start().await.0.history();
        let changes =
            |to| history.changes(&base, to).unwrap().into_iter().map(|it| (it.path, it.kind)).collect::<Vec<_>>();

        let tests = ["spec/new", "tests/né", "tests/old"].map(String::from);
        let overlay = history.edited(&base, &tests.map(|path| (path, PathEdit::AsIn(head.clone()))).into()).unwrap();
        assert_eq!(changes(&head)[0], ("greeting.txt".into(), ChangeKind::Modified));
        assert_eq!(changes(&overlay), changes(&head)[1..]);
        assert_eq!(history.list(&overlay, "tests").unwrap(), ["né"]);
        assert_eq!([history.file(&head, "spec"), history.file(&head, "spec/new")], [Ok(None), Ok(Some("é\n".into()))]);
        assert!(history.patch(&base, &head, 10_000).unwrap().contains("-goodbye\n+é\n"));
        assert!(history.patch(&base, &head, 150).unwrap().ends_with("it touches 5 files in all]\n"));
    });
}
