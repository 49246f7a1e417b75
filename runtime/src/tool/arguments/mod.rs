//! Decoding a call's arguments.
//!
//! Clean input goes straight from its text into the parameters' types, and `scan` checks the text against whatever the
//! schema says beyond the type. Only when that fails is the input parsed into a tree, which `conform` repairs where
//! nothing is lost, or refuses with a path.

mod compile;
mod conform;
mod format;
mod mismatch;
mod scan;
mod shape;
mod wide;

use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Map, Value};

use self::mismatch::{Mismatch, Step};
pub(crate) use self::shape::Shape;
pub(super) use self::shape::compare;
use self::shape::{NodeId, ROOT};
use self::wide::{Exact, members, refuse_wide};
use super::ArgumentError;

/// Decodes the JSON value at the start of a text into the parameter with this index, and says how long it was.
pub(super) type Fill<'a> = dyn FnMut(usize, &str) -> serde_json::Result<usize> + 'a;

/// A named parameter of a function.
#[derive(Clone)]
pub(super) struct Parameter {
    pub name: &'static str,
    /// What it is when left out. `None` if it is required.
    pub absent: Option<Value>,
}

struct Slot {
    name: &'static str,
    node: NodeId,
    /// Its type enforces all that its schema says.
    checks_itself: bool,
    absent: Option<String>,
}

pub(super) struct Decoder {
    shape: Shape,
    /// `None` when one value takes the whole input.
    slots: Option<Vec<Slot>>,
    /// Some part of the input is decoded into a `Value`.
    takes_any_json: bool,
}

impl Decoder {
    pub fn new(shape: Shape, parameters: Option<Vec<Parameter>>) -> Result<Self, String> {
        let slot = |Parameter { name, absent }| {
            let node = shape[ROOT].properties[name].node;
            if let Some(Err(mismatch)) =
                absent.as_ref().map(|default| shape.conform(node, default, false))
            {
                return Err(format!(
                    "a default does not fit: {}",
                    shape.explain(mismatch.inside(Step::key(name)))
                ));
            }
            let absent = absent.map(|default| default.to_string());
            Ok(Slot { name, node, checks_itself: shape.is_only_a_type(node), absent })
        };
        let slots =
            parameters.map(|parameters| parameters.into_iter().map(slot).collect()).transpose()?;
        Ok(Self { takes_any_json: shape.takes_any_json(), shape, slots })
    }

    /// Fills every parameter, or says what is wrong with the input.
    pub fn decode(&self, text: &str, fill: &mut Fill) -> Result<(), ArgumentError> {
        if self.takes_any_json {
            refuse_wide(text)?;
        }
        let clean = match &self.slots {
            Some(slots) => self.decode_clean(slots, text, fill).is_some(),
            None => self.shape.admits(ROOT, text) && fill(0, text).is_ok(),
        };
        if clean { Ok(()) } else { self.decode_leniently(text, fill) }
    }

    /// The input as a tree that fits the schema.
    pub fn to_value(&self, text: &str) -> Result<Value, ArgumentError> {
        refuse_wide(text).and_then(|()| self.repair(text))
    }

    fn repair(&self, text: &str) -> Result<Value, ArgumentError> {
        let value = match text.trim() {
            "" | "null" => Map::new().into(),
            text => serde_json::from_str(text).map_err(|error| {
                ArgumentError(format!("the arguments are not valid JSON: {error}"))
            })?,
        };
        let repaired = self
            .shape
            .conform(ROOT, &value, true)
            .map_err(|mismatch| self.shape.explain(mismatch))?;
        Ok(repaired.unwrap_or(value))
    }

    /// Walks the outer object, and lets each parameter's type read its own value. Gives up at anything unusual.
    fn decode_clean(&self, slots: &[Slot], text: &str, fill: &mut Fill) -> Option<()> {
        let mut filled = 0_u64;
        let mut rest = after(b'{', text)?;
        let end = loop {
            if let Some(end) = after(b'}', rest) {
                break end;
            }
            let key = after(b'"', if filled == 0 { rest } else { after(b',', rest)? })?;
            let is_key =
                |name: &str| key.as_bytes().get(name.len()) == Some(&b'"') && key.starts_with(name);
            let (index, slot) = slots.iter().enumerate().find(|(_, slot)| is_key(slot.name))?;
            let value = skip_whitespace(after(b':', &key[slot.name.len() + 1..])?);
            let (value, tail) = value.split_at_checked(fill(index, value).ok()?)?;
            match &slot.absent {
                Some(default) if value == "null" => drop(fill(index, default).ok()?),
                _ if slot.checks_itself || self.shape.admits(slot.node, value) => {}
                _ => return None,
            }
            filled |= 1 << index;
            rest = tail;
        };
        for (index, slot) in
            slots.iter().enumerate().filter(|(index, _)| filled & (1 << index) == 0)
        {
            fill(index, slot.absent.as_deref()?).ok()?;
        }
        skip_whitespace(end).is_empty().then_some(())
    }

    #[cold]
    fn decode_leniently(&self, text: &str, fill: &mut Fill) -> Result<(), ArgumentError> {
        let input = self.repair(text)?;
        let Some(slots) = &self.slots else {
            return fill_from(Exact { value: &input, text }, 0, fill)
                .map_err(|mismatch| self.shape.explain(mismatch));
        };
        let texts = members(text);
        for (index, slot) in slots.iter().enumerate() {
            let outcome = match (input.get(slot.name), &slot.absent) {
                (None, Some(default)) => {
                    fill(index, default).map(drop).map_err(|e| Mismatch::refused(&e, &Value::Null))
                }
                _ => {
                    let text = texts.get(slot.name).map_or("", |raw| raw.get());
                    fill_from(Exact { value: &input[slot.name], text }, index, fill)
                }
            };
            outcome
                .map_err(|mismatch| self.shape.explain(mismatch.inside(Step::key(slot.name))))?;
        }
        Ok(())
    }
}

/// Hands a tree to a type as text, so that each type is compiled for one deserializer only. The text has a line for
/// each value, which turns the line of an error into a path.
fn fill_from(tree: Exact, index: usize, fill: &mut Fill) -> Result<(), Mismatch> {
    let (value, mut text) = (tree.value, Vec::new());
    let mut serializer =
        serde_json::Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(b""));
    let outcome =
        tree.serialize(&mut serializer).and_then(|()| fill(index, &String::from_utf8_lossy(&text)));
    outcome.map(drop).map_err(|error| {
        locate(value, &mut error.line().max(1), &error)
            .unwrap_or_else(|| Mismatch::refused(&error, value))
    })
}

/// Counts `lines` down through the value's text, and blames the value on the line where they run out.
fn locate(value: &Value, lines: &mut usize, error: &serde_json::Error) -> Option<Mismatch> {
    let next_line = |lines: &mut usize| {
        *lines -= 1;
        (*lines == 0).then(|| Mismatch::refused(error, value))
    };
    if let Some(mismatch) = next_line(lines) {
        return Some(mismatch);
    }
    let inside = match value {
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .zip(0..)
            .find_map(|(item, index)| Some(locate(item, lines, error)?.inside(Step::Index(index)))),
        Value::Object(map) if !map.is_empty() => map
            .iter()
            .find_map(|(key, item)| Some(locate(item, lines, error)?.inside(Step::key(key)))),
        _ => return None,
    };
    inside.or_else(|| next_line(lines))
}

fn skip_whitespace(text: &str) -> &str {
    &text[text.bytes().take_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t')).count()..]
}

/// What follows `punctuation`, if that comes next.
fn after(punctuation: u8, text: &str) -> Option<&str> {
    let text = skip_whitespace(text);
    (text.as_bytes().first() == Some(&punctuation)).then(|| &text[1..])
}
