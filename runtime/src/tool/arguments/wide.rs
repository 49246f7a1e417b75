//! Integers beyond 64 bits. A `Value` holds them as floats, so their digits are only in the text.

use std::collections::BTreeMap;

use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value};

use super::mismatch::shorten;
use crate::tool::ArgumentError;

/// Whether this may have been written as such an integer.
pub(super) fn is_wide(number: &Number) -> bool {
    number.is_f64() && number.as_f64().is_some_and(|n| n.abs() >= 2_f64.powi(63))
}

fn holds_wide(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_wide),
        Value::Object(entries) => entries.values().any(holds_wide),
        other => other.as_number().is_some_and(is_wide),
    }
}

/// Refuses JSON text that would lose digits on its way into a `Value`.
pub(super) fn refuse_wide(text: &str) -> Result<(), ArgumentError> {
    let (mut in_string, mut escaped) = (false, false);
    let mut numbers = text.as_bytes().split(|&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')
    });
    let wide = numbers.find_map(|number| {
        let number = str::from_utf8((number.len() >= 20).then_some(number)?).ok()?;
        let fits = number.parse::<u64>().is_ok() || number.parse::<i64>().is_ok();
        (!fits && !number.contains(['.', 'e', 'E'])).then_some(number)
    });
    wide.map_or(Ok(()), |number| {
        Err(ArgumentError(format!(
            "the integer {} is beyond 64 bits, and would lose digits; send it as a string or a float",
            shorten(number)
        )))
    })
}

/// A repaired tree, which serialises with its wide numbers as they were in the text that it came from.
#[derive(Clone, Copy)]
pub(super) struct Exact<'a> {
    pub value: &'a Value,
    pub text: &'a str,
}

/// The text of each member of an object. Empty for any other text.
pub(super) fn members(text: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(text).unwrap_or_default()
}

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { value, text } = *self;
        if text.is_empty() || !holds_wide(value) {
            return value.serialize(serializer);
        }
        if let Ok(text) = &serde_json::from_str::<String>(text) {
            return Exact { value, text }.serialize(serializer);
        }
        match value {
            Value::Array(items) => {
                let texts: Vec<&RawValue> = serde_json::from_str(text).map_err(S::Error::custom)?;
                let items = items.iter().zip(texts);
                serializer.collect_seq(items.map(|(value, raw)| Exact { value, text: raw.get() }))
            }
            Value::Object(entries) => {
                let texts = members(text);
                serializer.collect_map(entries.iter().map(|(key, value)| {
                    (key, Exact { value, text: texts.get(key).map_or("", |raw| raw.get()) })
                }))
            }
            _ => serde_json::from_str::<&RawValue>(text)
                .map_err(S::Error::custom)?
                .serialize(serializer),
        }
    }
}
