//! Finds the text that a commit adds, for the search for secrets, in memory that does not grow with the files.
//!
//! Contents are compared directly, so no `.gitattributes` can hide a file.

use std::collections::HashSet;
use std::io::{self, BufRead, Read};
use std::path::Path;

use git2::{Commit, DiffOptions, FileMode, ObjectType, Oid, Patch, Repository};
use tokio::io::AsyncReadExt;

use super::command::{DEADLINE, Git, finish};
use super::history::{diff, text};
use super::lfs::Pointer;
use super::store::Store;
use crate::error::{Error, ErrorKind, Result};

/// libgit2 can only load a blob whole, so a larger one is streamed from the `git` program.
pub const LARGE_BLOB: usize = 1 << 20;

const PIECE: u64 = 256 << 10;

/// Longer than any key, so that each lies whole in some piece.
const OVERLAP: usize = 8 << 10;

pub fn visit(
    clone: &Store,
    repository: &Repository,
    parents: &[Commit],
    commit: &Commit,
    visit: &mut dyn FnMut(&str, &[u8]),
) -> Result<()> {
    let (objects, diff) = (repository.odb()?, diff(repository, parents.first(), commit)?);
    let other_trees = parents.iter().skip(1).map(Commit::tree).collect::<Result<Vec<_>, _>>()?;
    let moved: HashSet<Oid> = diff.deltas().map(|delta| delta.old_file().id()).collect();
    let is_blob = |file: &git2::DiffFile| !file.id().is_zero() && file.mode() != FileMode::Commit;

    for delta in diff.deltas().filter(|delta| is_blob(&delta.new_file())) {
        let (new, path) = (delta.new_file().id(), delta.new_file().path().unwrap_or(Path::new("")));
        let in_others = other_trees.iter().filter_map(|tree| tree.get_path(path).ok());
        let olds: Vec<Oid> = (Some(delta.old_file()).filter(is_blob).map(|file| file.id()).into_iter())
            .chain(in_others.filter(|found| found.kind() == Some(ObjectType::Blob)).map(|found| found.id()))
            .collect();
        if moved.contains(&new) || olds.contains(&new) {
            continue;
        }
        let name = text(delta.new_file().path_bytes().unwrap_or_default());
        let visit = &mut |added: &[u8]| visit(&name, added);
        let sizes = olds.iter().chain([&new]).map(|id| Ok(objects.read_header(*id)?.0));
        if sizes.collect::<Result<Vec<_>>>()?.iter().any(|size| *size > LARGE_BLOB) {
            visit_large(clone, olds.first(), new, visit)?;
            continue;
        }
        let blob = repository.find_blob(new)?;
        if let Some(Ok(object)) = Pointer::parse(blob.content()).map(|it| fs_err::File::open(it.path(&clone.path))) {
            visit_lines(object, None, visit)?;
        } else if blob.content().contains(&0) {
            visit(blob.content());
        } else {
            let mut kept = HashSet::new();
            let lines = || blob.content().split_inclusive(|byte| *byte == b'\n').zip(1..);
            for old in &olds {
                let added = added_line_numbers(repository.find_blob(*old)?.content(), blob.content())?;
                kept.extend(lines().map(|(_, number)| number).filter(|number| !added.contains(number)));
            }
            lines().filter(|(_, number)| !kept.contains(number)).for_each(|(line, _)| visit(without_newline(line)));
        }
    }
    Ok(())
}

fn without_newline(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").unwrap_or(line)
}

fn added_line_numbers(old: &[u8], new: &[u8]) -> Result<HashSet<u32>> {
    let patch = Patch::from_buffers(old, None, new, None, Some(DiffOptions::new().context_lines(0).force_text(true)))?;
    let mut numbers = HashSet::new();
    for index in 0..patch.num_hunks() {
        let (hunk, _) = patch.hunk(index)?;
        numbers.extend(hunk.new_start()..hunk.new_start() + hunk.new_lines());
    }
    Ok(numbers)
}

fn visit_large(clone: &Store, old: Option<&Oid>, new: Oid, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
    let (git, sign) = match old {
        None => (clone.git(&["cat-file", "blob"]), None),
        Some(old) => {
            let plain = ["diff", "--text", "--unified=0", "--no-color", "--no-ext-diff", "--no-textconv"];
            (clone.git(&plain).arg("--output-indicator-new=>").arg(old.to_string()), Some(b'>'))
        }
    };
    let (reader, writer) = io::pipe()?;
    // The caller may or may not be on a runtime's thread, so the command gets a thread and a runtime of its own.
    std::thread::scope(|scope| {
        let printing = scope.spawn(|| print_into(git.arg(new.to_string()), writer));
        visit_lines(reader, sign, visit)?;
        printing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn print_into(git: Git, mut writer: impl io::Write) -> Result<()> {
    let print = async {
        let (mut child, mut buffer) = (git.spawn()?, vec![0; 64 << 10]);
        let mut stdout = child.stdout.take().ok_or_else(|| Error::outside("git has no output"))?;
        while let read @ 1.. = stdout.read(&mut buffer).await? {
            writer.write_all(&buffer[..read])?;
        }
        finish(&mut child, ErrorKind::Outside).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let printed = runtime.block_on(async { tokio::time::timeout(DEADLINE, print).await });
    printed.map_err(|_| Error::outside("git took too long to read a large file"))?
}

/// Visits every line, or those that start with `sign`, less that sign.
fn visit_lines(stream: impl Read, sign: Option<u8>, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    let (mut stream, mut piece, mut wanted) = (io::BufReader::with_capacity(64 << 10, stream), Vec::new(), true);
    loop {
        let starts_line = piece.is_empty();
        if stream.by_ref().take(PIECE).read_until(b'\n', &mut piece)? == 0 {
            return Ok(());
        }
        if starts_line {
            wanted = sign.is_none_or(|sign| piece[0] == sign);
        }
        if wanted {
            visit(without_newline(&piece[usize::from(starts_line && sign.is_some())..]));
        }
        let carried = if piece.ends_with(b"\n") { 0 } else { OVERLAP.min(piece.len()) };
        piece.drain(..piece.len() - carried);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_on_the_edge_of_a_piece_is_seen_whole() {
        let stream = format!("<gone\n>{}KEY-1234{}\n>last", "x".repeat(PIECE as usize - 4), "y".repeat(PIECE as usize));
        let mut seen = Vec::new();
        visit_lines(stream.as_bytes(), Some(b'>'), &mut |piece| seen.push(text(piece))).unwrap();
        assert!(seen.iter().any(|piece| piece.contains("KEY-1234")));
        assert!(seen.iter().all(|piece| piece.len() <= PIECE as usize + OVERLAP && !piece.contains("gone")));
        assert_eq!(seen.last().unwrap(), "last");
    }
}
