//! Separates the tests inside a Rust source file from the rest of it.
//!
//! It works on the compiler's token trees, so strings, comments and macros cannot mislead it. A full syntax tree is
//! not needed to find where an item ends, and building one takes stack in proportion to the nesting of an agent's code.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Modules further in than this are not searched.
const MAX_DEPTH: usize = 16;

/// Where a file's test items and inline modules are.
#[derive(Default)]
struct Outline {
    /// Each item that exists only for tests, with the path of the module that it is in.
    tests: Vec<(String, Range<usize>)>,
    /// Each inline module's path, and the position of its closing brace.
    modules: Vec<(String, usize)>,
}

/// The text of the file's test items. `None` if it is not Rust.
pub fn test_code(source: &str) -> Option<String> {
    Some(outline(source)?.tests.into_iter().map(|(_, range)| format!("{}\n", &source[range])).collect())
}

/// `old` with its tests replaced by those of `new`. `None` if some of them are in a module that `old` lacks.
pub fn with_tests_of(old: &str, new: &str) -> Option<String> {
    let (before, after) = (outline(old)?, outline(new)?);
    let mut edits: Vec<(Range<usize>, String)> =
        before.tests.into_iter().map(|(_, range)| (range, String::new())).collect();
    for (module, range) in after.tests {
        let end =
            if module.is_empty() { old.len() } else { before.modules.iter().find(|(path, _)| *path == module)?.1 };
        edits.push((end..end, format!("\n{}\n", &new[range])));
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut copied) = (String::new(), 0);
    for (range, text) in edits {
        result.extend([&old[copied..range.start], &text]);
        copied = range.end;
    }
    Some(result + &old[copied..])
}

fn outline(source: &str) -> Option<Outline> {
    let mut outline = Outline::default();
    let parsed = source.parse().map(|tokens| search(tokens, "", &mut outline));
    // The parser keeps every source that it has seen, for its spans.
    proc_macro2::extra::invalidate_current_thread_spans();
    parsed.ok().map(|()| outline)
}

fn search(tokens: TokenStream, module: &str, outline: &mut Outline) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        let item;
        (item, rest) = rest.split_at(item_length(rest));
        if item.windows(2).any(|pair| is_punctuation(&pair[0], '#') && marks_a_test(&pair[1])) {
            let range = item[0].span().byte_range().start..item[item.len() - 1].span().byte_range().end;
            outline.tests.push((module.into(), range));
        } else if let [.., TokenTree::Ident(keyword), TokenTree::Ident(name), TokenTree::Group(body)] = item
            && keyword == "mod"
            && module.matches("::").count() < MAX_DEPTH
        {
            let path = format!("{module}::{name}");
            outline.modules.push((path.clone(), body.span_close().byte_range().start));
            search(body.stream(), &path, outline);
        }
    }
}

/// How many tokens the first item has, with its attributes.
fn item_length(tokens: &[TokenTree]) -> usize {
    if let [hash, bang, TokenTree::Group(_), ..] = tokens
        && is_punctuation(hash, '#')
        && is_punctuation(bang, '!')
    {
        return 3;
    }
    // Braces end an item, except within a value or an import.
    let mut needs_semicolon = false;
    for (index, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Ident(word) if word == "use" || word == "const" || word == "static" => {
                needs_semicolon |= !tokens[..index]
                    .iter()
                    .any(|earlier| is_keyword(earlier, &["fn", "impl", "struct", "enum", "trait"]));
            }
            TokenTree::Ident(word) if word == "fn" => {
                needs_semicolon &= tokens[..index].iter().any(|it| is_punctuation(it, ':'))
            }
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace && !needs_semicolon => return index + 1,
            _ if is_punctuation(token, ';') => return index + 1,
            _ => {}
        }
    }
    tokens.len()
}

/// Whether this is the bracketed part of `#[test]`, `#[tokio::test]`, `#[cfg(test)]` or `#[cfg(all(test, …))]`.
fn marks_a_test(token: &TokenTree) -> bool {
    let TokenTree::Group(attribute) = token else { return false };
    let tokens: Vec<TokenTree> = attribute.stream().into_iter().collect();
    let inside = |group: &proc_macro2::Group| group.stream().into_iter().collect::<Vec<_>>();
    match &tokens[..] {
        [TokenTree::Ident(name), TokenTree::Group(condition)] if name == "cfg" => match &inside(condition)[..] {
            [only] => is_keyword(only, &["test"]),
            [TokenTree::Ident(all), TokenTree::Group(parts)] if all == "all" => {
                inside(parts).iter().any(|part| is_keyword(part, &["test"]))
            }
            _ => false,
        },
        [.., name, TokenTree::Group(_)] | [.., name] => is_keyword(name, &["test", "rstest", "test_case"]),
        [] => false,
    }
}

fn is_keyword(token: &TokenTree, words: &[&str]) -> bool {
    matches!(token, TokenTree::Ident(name) if words.iter().any(|word| name == word))
}

fn is_punctuation(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(found) if found.as_char() == sign)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(source: &str) -> String {
        source.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_the_tests_move_to_the_old_source() {
        let file = |value: u8, test: &str| {
            format!(
                "#![allow(x)]\n//! é\nconst S: &str = \"#[cfg(test)] mod {{\"; pub const fn f() -> u8 {{ {value} }}
                 #[cfg(not(test))] use a::{{b, c}};
                 mod inner {{ static T: T = T {{ a: {value} }}.b(); #[tokio::test(a)] async fn {test}() {{}} }}
                 #[cfg(all(test, unix))] use d::{{{test}}};
                 /// Tests.\n#[cfg(test)] mod tests {{ fn {test}() {{ '}}'; }} }}"
            )
        };
        let mixed = with_tests_of(&file(1, "old"), &file(2, "new")).unwrap();
        assert!(!mixed.contains("old") && !mixed.contains('2'), "{mixed}");
        assert_eq!(words(&mixed), words(&file(1, "new")));
        assert_eq!(test_code(&file(1, "same")), test_code(&file(2, "same")));
    }

    #[test]
    fn tests_of_a_new_module_have_no_place_and_any_nesting_is_safe() {
        assert_eq!(with_tests_of("", "mod new { #[test] fn a() {} }"), None);
        assert_eq!(test_code("fn unclosed( {"), None);
        assert_eq!(test_code(&format!("{}{}", "mod a {".repeat(100_000), "}".repeat(100_000))).as_deref(), Some(""));
    }
}
