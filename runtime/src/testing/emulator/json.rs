//! Lenient reading of JSON that nobody has checked yet.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

/// The string, or `""` for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The elements of an array, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of an object, or none for anything else.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The text of a `content` field, which is a string or a list of blocks.
pub fn content_text(content: &Value) -> String {
    content.as_str().map_or_else(
        || items(content).iter().map(|block| text(&block["text"])).collect(),
        str::to_owned,
    )
}

/// A running hash of JSON that ignores the order of keys, null members and cache markers: clients
/// may change those.
#[derive(Clone, Debug, Default)]
pub struct Digest(DefaultHasher);

impl Digest {
    pub fn of(value: &Value) -> u64 {
        let mut digest = Self::default();
        digest.add(value);
        digest.finish()
    }

    /// Takes in `value` and returns its rough size in bytes.
    pub fn add(&mut self, value: &Value) -> usize {
        match value {
            Value::Array(elements) => {
                elements.len().hash(&mut self.0);
                elements.iter().map(|element| self.add(element)).sum()
            }
            Value::Object(object) => {
                let mut kept: Vec<_> = object
                    .iter()
                    .filter(|(key, value)| !value.is_null() && *key != "cache_control")
                    .collect();
                kept.sort_by_key(|(key, _)| *key);
                kept.iter().for_each(|(key, _)| key.hash(&mut self.0));
                kept.iter().map(|(key, value)| key.len() + self.add(value)).sum()
            }
            scalar => {
                scalar.hash(&mut self.0);
                scalar.as_str().map_or(4, str::len)
            }
        }
    }

    pub fn finish(&self) -> u64 {
        self.0.finish()
    }
}
