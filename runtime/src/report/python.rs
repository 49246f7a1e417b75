//! Colours a script's comments, strings and keywords.

use std::fmt::{self, Display, Formatter};

use super::html::Text;

const KEYWORDS: &str = "and as assert async await break class continue def del elif else except False \
    finally for from global if import in is lambda None nonlocal not or pass raise return True try \
    while with yield";

pub(super) struct Python<'a>(pub &'a str);

impl Display for Python<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut rest = self.0;
        while let Some(first) = rest.chars().next() {
            let until = |stop: fn(char) -> bool| rest.find(stop).unwrap_or(rest.len());
            let (length, class) = match first {
                '#' => (until(|c| c == '\n'), Some("comment")),
                '"' | '\'' => (string_length(rest), Some("string")),
                _ if is_word(first) => {
                    let word = &rest[..until(|c| !is_word(c))];
                    (word.len(), KEYWORDS.split(' ').any(|k| k == word).then_some("keyword"))
                }
                _ => (first.len_utf8(), None),
            };
            let token = Text(&rest[..length]);
            match class {
                Some(class) => write!(f, r#"<span class="{class}">{token}</span>"#)?,
                None => token.fmt(f)?,
            }
            rest = &rest[length..];
        }
        Ok(())
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// `code` starts with a quote. A string that is never closed runs to the end.
fn string_length(code: &str) -> usize {
    let bytes = code.as_bytes();
    let quote = &bytes[..if bytes.starts_with(&[bytes[0]; 3]) { 3 } else { 1 }];
    let mut at = quote.len();
    while at < bytes.len() && !bytes[at..].starts_with(quote) {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    code.len().min(at + quote.len())
}
