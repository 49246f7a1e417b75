//! JSON as text. A parsed tree rounds long numbers, and cannot hold what peers write by mistake:
//! `NaN`, half of a surrogate pair, or a message that breaks off.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use crate::protocol::json::text as decode;

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn is_mark(byte: u8) -> bool {
    matches!(byte, b'{' | b'}' | b'[' | b']' | b':' | b',')
}

/// Each string, mark and bare word, with its position. Any text has tokens.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends_word = |&byte: &u8| is_space(byte) || is_mark(byte) || byte == b'"';
    let mut end = 0;
    std::iter::from_fn(move || {
        let bytes = text.as_bytes();
        let start = end + bytes[end..].iter().position(|&byte| !is_space(byte))?;
        let rest = &bytes[start..];
        let length = match rest[0] {
            b'"' => string_length(rest),
            mark if is_mark(mark) => 1,
            _ => rest.iter().position(ends_word).unwrap_or(rest.len()),
        };
        end = start + length;
        Some((start, &text[start..end]))
    })
}

fn string_length(text: &[u8]) -> usize {
    let mut index = 1;
    while index < text.len() {
        match text[index] {
            b'"' => return index + 1,
            b'\\' => index += 2,
            _ => index += 1,
        }
    }
    text.len()
}

/// Reads to the end of the value that `first` begins, and gives where that is.
fn value_end<'a>(
    first: (usize, &'a str),
    rest: &mut impl Iterator<Item = (usize, &'a str)>,
) -> Option<usize> {
    let mut depth = 0;
    for (start, token) in std::iter::once(first).chain(rest) {
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        if depth <= 0 {
            return Some(start + token.len());
        }
    }
    None
}

/// The length of the value that `text` begins with, unless it breaks off.
pub(super) fn length(text: &str) -> Option<usize> {
    let mut tokens = tokens(text);
    value_end(tokens.next()?, &mut tokens)
}

/// The first object in `text`, to its end or that of the text, and its position.
pub(super) fn first_object(text: &str) -> Option<(usize, &str)> {
    let has_key = |&start: &usize| text[start + 1..].trim_start().starts_with('"');
    let start = text.match_indices('{').map(|(start, _)| start).find(has_key)?;
    let rest = &text[start..];
    Some((start, &rest[..length(rest).unwrap_or(rest.len())]))
}

/// Where the value of `key` is, in an object that may break off. Of two, the last counts.
fn member(object: &str, key: &str) -> Option<Range<usize>> {
    let mut tokens = tokens(object);
    let mut found = None;
    while let Some((_, "{" | ",")) = tokens.next()
        && let (Some((_, name)), Some((_, ":"))) = (tokens.next(), tokens.next())
        && let Some(first) = tokens.next()
    {
        let end = value_end(first, &mut tokens).unwrap_or(object.len());
        if decode(name).is_some_and(|name| name == key) {
            found = Some(first.0..end);
        }
    }
    found
}

fn span(text: &str, path: &[&str]) -> Option<Range<usize>> {
    // Most messages lack the key, and a search is far quicker than reading their tokens.
    if !text.contains(path.last()?) && !text.contains("\\u") {
        return None;
    }
    let mut span = 0..text.len();
    for key in path {
        let inner = member(&text[span.clone()], key)?;
        span = span.start + inner.start..span.start + inner.end;
    }
    Some(span)
}

/// The text of the value that these keys lead to.
pub(super) fn get<'a>(text: &'a str, path: &[&str]) -> Option<&'a str> {
    span(text, path).map(|span| &text[span])
}

/// Replaces the value that these keys lead to, if there is one. Fails if `edit` does.
pub(super) fn replace<'a>(
    text: &'a str,
    path: &[&str],
    edit: impl FnOnce(&str) -> Option<String>,
) -> Option<Cow<'a, str>> {
    let Some(span) = span(text, path) else { return Some(text.into()) };
    Some([&text[..span.start], &edit(&text[span.clone()])?, &text[span.end..]].concat().into())
}

/// The same text without whitespace or needless escapes. Numbers stay as they are written.
pub(super) fn compact(text: &str) -> String {
    tokens(text).map(|(_, token)| plain(token)).collect()
}

/// Parses `text` with null for each number that no float holds, and U+FFFD for each half character.
pub(super) fn parse_leniently(text: &str) -> Option<Value> {
    let mend = |(_, token): (usize, &str)| {
        let is_finite = token.parse::<f64>().map_or(true, f64::is_finite);
        if is_finite { format!("{} ", plain(token)) } else { "null ".into() }
    };
    let mended = || serde_json::from_str(&tokens(text).map(mend).collect::<String>());
    serde_json::from_str(text).or_else(|_| mended()).ok()
}

fn plain(token: &str) -> Cow<'_, str> {
    let may_change = token.contains("\\u") || token.bytes().any(|byte| byte < b' ');
    if may_change && let Some(string) = decode(token) {
        return quote(&string).into();
    }
    token.into()
}

pub(super) fn quote(text: &str) -> String {
    Value::from(text).to_string()
}
