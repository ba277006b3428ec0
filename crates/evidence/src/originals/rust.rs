//! Parts a Rust source file into its tests and the rest. It reads only the items at the top of the file.

use crate::pattern::Pattern;

static TEST_ATTRIBUTE: Pattern = Pattern::new(r"^#\[\s*(cfg\s*\(\s*(all\s*\(\s*)?test\b|([\w:]+::)?test\b|rstest\b)");
static CHARACTER: Pattern = Pattern::new(r"^'(\\[^\n][^'\n]*|[\x00-\x7f]|[\x80-\xff]{2,4})'");

/// `new`, with the tests of `old` in place of its own. `None` if both have the same tests.
pub(super) fn with_old_tests(old: &str, new: &str) -> Option<String> {
    let ((_, old_tests), (code, new_tests)) = (split(old), split(new));
    if old_tests.split_whitespace().eq(new_tests.split_whitespace()) {
        return None;
    }
    Some(format!("{code}\n{old_tests}\n"))
}

pub(super) fn has_tests(source: &str) -> bool {
    !split(source).1.is_empty()
}

/// The code and the tests. An item takes its attributes and the comments above it along.
fn split(source: &str) -> (String, String) {
    let (mut code, mut tests) = (String::new(), String::new());
    let (mut start, mut at, mut depth) = (0, 0, 0_usize);
    let (mut is_test, mut is_inner_attribute) = (false, false);
    while at < source.len() {
        let rest = &source[at..];
        if let Some(length) = comment_or_literal(rest) {
            at += length;
            continue;
        }
        let c = rest.chars().next().unwrap_or(' ');
        at += c.len_utf8();
        match c {
            '#' if depth == 0 => {
                is_test |= TEST_ATTRIBUTE.matches(rest);
                is_inner_attribute = rest.starts_with("#!");
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let ends_item = match c {
            ';' => true,
            '}' => !source[at..].trim_start().starts_with(';'),
            ']' => is_inner_attribute,
            _ => false,
        };
        if depth == 0 && ends_item {
            let part = if is_test { &mut tests } else { &mut code };
            part.push_str(&source[start..at]);
            (start, is_test, is_inner_attribute) = (at, false, false);
        }
    }
    (code + &source[start..], tests)
}

/// The length of the comment, string or character that `text` begins with.
fn comment_or_literal(text: &str) -> Option<usize> {
    let up_to = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    if text.starts_with("//") {
        Some(up_to(2, "\n"))
    } else if text.starts_with("/*") {
        Some(up_to(2, "*/"))
    } else if text.starts_with('"') {
        let mut is_escaped = false;
        let is_end = |(_, c): &(usize, char)| {
            let is_end = *c == '"' && !is_escaped;
            is_escaped = *c == '\\' && !is_escaped;
            is_end
        };
        Some(text.char_indices().skip(1).find(is_end).map_or(text.len(), |(at, _)| at + 1))
    } else if let Some(rest) = text.strip_prefix('r') {
        let hashes = rest.bytes().take(255).take_while(|&byte| byte == b'#').count();
        rest[hashes..].starts_with('"').then(|| up_to(hashes + 2, &format!("\"{}", "#".repeat(hashes))))
    } else if text.starts_with('\'') {
        // A lifetime begins the same way, and has no end.
        CHARACTER.groups(text).map(|[inside]: [&str; 1]| inside.len() + 2)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "#![deny(warnings)]\nfn a<'x>(_: &'x str) -> char { let _ = r#\"}\"#; '}' } // #[test] {\n";
    const TESTS: &str = "#[cfg(test)]\nmod tests { #[test] fn t() { assert!(\"\\\"}\".len() == 2); } }\n";

    #[test]
    fn the_old_tests_go_with_the_new_code_wherever_they_stand() {
        let (old, fixed) = (format!("{CODE}{TESTS}"), format!("{CODE}{TESTS}fn b() {{}}"));
        assert_eq!(with_old_tests(&old, &fixed), None);
        let merged = with_old_tests(&old, &fixed.replace("#[test] fn", "#[ignore] #[test] fn")).unwrap();
        assert!(merged.contains("fn b() {}") && merged.contains(TESTS) && !merged.contains("ignore"), "{merged}");
        assert!(with_old_tests(&old, CODE).unwrap().contains(TESTS));
    }

    #[test]
    fn a_test_outside_a_module_counts_and_code_for_other_builds_does_not() {
        assert!(has_tests("#[ignore]\n#[tokio::test(flavor = \"x\")]\nasync fn t() {}"));
        assert!(!has_tests(&format!("{CODE}#[cfg(not(test))] fn b() {{}} #[cfg(feature = \"test\")] fn c() {{}}")));
    }

    #[test]
    fn no_source_causes_a_panic_or_loses_text() {
        lookout_fuzz::text(&[&format!("{CODE}{TESTS}const É: char = 'é';")], |source| {
            let (code, tests) = split(source);
            assert_eq!(code.len() + tests.len(), source.len());
            !tests.is_empty()
        });
    }
}
