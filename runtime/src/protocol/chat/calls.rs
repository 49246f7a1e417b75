//! Puts calls together from their pieces. Servers agree on little here: an index or an id may be
//! missing, repeated, or the same for every call.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::protocol::json::{StreamedText, compact, text_of};
use crate::protocol::openai::arguments;
use crate::protocol::{Block, Call, Part};
use crate::tool::Caller;

#[derive(Clone, Copy, Deserialize)]
pub(super) struct WireCall<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    function: Option<WireFunction<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct WireFunction<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
}

impl<'a> From<WireFunction<'a>> for WireCall<'a> {
    fn from(function: WireFunction<'a>) -> Self {
        Self { index: None, id: None, function: Some(function), extra_content: None }
    }
}

/// A call, or a piece of one.
pub(super) struct OpenCall {
    index: Option<i64>,
    id: String,
    pub name: String,
    pub arguments: String,
    pieces: StreamedText,
    /// Gemini's signature, which it needs back.
    extra_content: Option<String>,
}

impl From<WireCall<'_>> for OpenCall {
    fn from(wire: WireCall) -> Self {
        let function = wire.function.unwrap_or_default();
        let as_object = || function.arguments.map(|json| compact(json.get()));
        let mut pieces = StreamedText::default();
        Self {
            index: wire.index,
            id: text_of(wire.id).unwrap_or_default(),
            name: text_of(function.name).unwrap_or_default(),
            arguments: pieces.text_of(function.arguments).or_else(as_object).unwrap_or_default(),
            pieces,
            extra_content: wire.extra_content.map(|json| compact(json.get())),
        }
    }
}

impl OpenCall {
    pub fn bytes(&self) -> usize {
        let extra = self.extra_content.as_ref().map_or(0, String::len);
        self.id.len()
            + self.name.len()
            + self.arguments.len()
            + extra
            + usize::from(self.pieces.is_waiting())
    }

    pub fn has_whole_arguments(&self) -> bool {
        self.arguments.trim_end().ends_with(['}', 'l'])
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    /// Servers parse the arguments in a history, so only an object goes back.
    pub fn into_block(self) -> Block {
        let arguments = arguments(&self.arguments);
        let (id, name, text) = (json!(self.id), json!(self.name), json!(arguments));
        let extra = self.extra_content.map(|json| format!(r#","extra_content":{json}"#));
        let json = format!(
            r#"{{"id":{id},"type":"function","function":{{"name":{name},"arguments":{text}}}{}}}"#,
            extra.unwrap_or_default()
        );
        Block { json, part: Part::Call(Call::new(self.id, self.name, arguments, Caller::Direct)) }
    }

    /// Whether a piece that points to this call begins another all the same.
    fn is_followed_by(&self, piece: &Self) -> bool {
        if piece.name.is_empty() || self.name.is_empty() {
            return false;
        }
        piece.name != self.name
            || piece.index.zip(self.index).is_some_and(|(one, other)| one != other)
            || (!piece.arguments.is_empty() && self.has_whole_arguments())
    }

    /// Whether the piece says this call again, or fills in arguments that were `{}` at first.
    /// Without ids, that cannot be told from a second call.
    fn is_restated_by(&self, piece: &Self) -> bool {
        let is_same = !self.id.is_empty()
            && (piece.name.is_empty() || piece.name == self.name)
            && piece.index.zip(self.index).is_none_or(|(one, other)| one == other)
            && piece.arguments.trim_start().starts_with('{');
        if !is_same || !self.has_whole_arguments() {
            return false;
        }
        let parse = |json| serde_json::from_str::<Value>(json).ok();
        self.arguments == "{}" || parse(&self.arguments) == parse(&piece.arguments)
    }
}

/// Adds a piece of a stream to the call that it belongs to. `piece` was read from `wire`.
pub(super) fn add_piece(calls: &mut Vec<OpenCall>, piece: OpenCall, wire: WireCall) {
    let Some(call) = position(calls, &piece).map(|position| &mut calls[position]) else {
        return calls.push(piece);
    };
    if call.is_restated_by(&piece) {
        call.arguments.clear();
    }
    if call.is_followed_by(&piece) {
        return calls.push(piece);
    }
    if call.id.is_empty() {
        call.id = piece.id;
    }
    if call.name.is_empty() {
        call.name = piece.name;
    }
    if call.pieces.is_waiting() {
        let written = wire.function.and_then(|function| function.arguments);
        call.arguments += &call.pieces.text_of(written).unwrap_or_default();
    } else {
        call.arguments += &piece.arguments;
        call.pieces = piece.pieces;
    }
    call.extra_content = piece.extra_content.or(call.extra_content.take());
}

fn position(calls: &[OpenCall], piece: &OpenCall) -> Option<usize> {
    let last = calls.len().checked_sub(1)?;
    let has_index = |call: &OpenCall| piece.index.is_some() && call.index == piece.index;
    let has_id = |call: &OpenCall| !piece.id.is_empty() && call.id == piece.id;
    let by_id = calls.iter().rposition(|call| has_id(call) && has_index(call));
    if let Some(position) = by_id.or_else(|| calls.iter().rposition(has_id)) {
        return Some(position);
    }
    let position = calls.iter().rposition(has_index).unwrap_or(last);
    // Its name and id may come in either order, and Gemini's signature before both.
    let is_unfinished = calls[position].name.is_empty() && calls[position].id.is_empty();
    let is_new = !piece.id.is_empty() && !piece.name.is_empty();
    let is_elsewhere = piece.index.is_some() && !has_index(&calls[position]);
    let is_another = is_new || (is_elsewhere && !piece.id.is_empty());
    (is_unfinished || !is_another).then_some(position)
}
