//! Puts a reply on the wire, as JSON or as the events that the API streams.

use hyper::Response;
use serde_json::{Value, json};

use super::fault::Delivery;
use super::history::is_programmatic;
use super::json::{items, members, text};
use super::openai::{chat, responses};
use crate::testing::rejection::Rejection;
use crate::testing::server::{Ending, Payload};

/// Short text comes in deltas of this many bytes, and long text in at most `MAX_DELTAS`.
const DELTA_BYTES: usize = 16;
const MAX_DELTAS: usize = 64;

/// The protocol of a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Messages,
    Responses,
    Chat,
}

pub fn response(
    api: Api,
    reply: Value,
    stream: bool,
    fault: Option<Delivery>,
) -> Option<Response<Payload>> {
    let overloaded = || Rejection::new(529, "Overloaded");
    let ending = match fault {
        Some(Delivery::Lost) => return None,
        Some(Delivery::ErrorEvent) if !stream => return Some(overloaded().response(None)),
        Some(Delivery::Cut) => Ending::Cut,
        Some(Delivery::Stalled) => Ending::Silence,
        Some(Delivery::ErrorEvent) | None => Ending::Complete,
    };
    let (reply, events): (_, fn(&Value) -> Vec<String>) = match api {
        Api::Messages => (reply, |reply| events(reply).iter().map(event).collect()),
        Api::Responses => (responses::response(&reply), responses::events),
        Api::Chat => (chat::response(&reply), chat::events),
    };
    if !stream {
        let mut body = reply.to_string().into_bytes();
        if fault.is_some() {
            body.truncate(body.len() / 2);
        }
        return Some(Payload::response(200, "application/json", body, ending));
    }
    let mut events = events(&reply);
    if fault.is_some() {
        events.truncate(events.len().div_ceil(2));
        if ending == Ending::Complete {
            events.push(event(&overloaded().body()));
        }
    }
    Some(Payload::response(200, "text/event-stream; charset=utf-8", events.concat(), ending))
}

pub fn event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", text(&data["type"]))
}

fn events(reply: &Value) -> Vec<Value> {
    let content = items(&reply["content"]);
    let stop = json!({"type": "message_stop"});
    if !content.is_empty()
        && content.iter().all(|block| block["type"] == "tool_use" && is_programmatic(block))
    {
        return vec![json!({"type": "message_start", "message": reply}), stop];
    }

    let mut message =
        json!({"content": [], "stop_reason": null, "stop_sequence": null, "stop_details": null});
    let mut end = json!({"type": "message_delta", "delta": {}});
    for (name, value) in members(reply) {
        match name.as_str() {
            "content" => {}
            "stop_reason" | "stop_sequence" | "stop_details" | "container" => {
                end["delta"][name] = value.clone()
            }
            "context_management" => end[name] = value.clone(),
            _ => message[name] = value.clone(),
        }
    }
    end["usage"] = reply["usage"].clone();
    if let Some(tokens) = message["usage"].get_mut("output_tokens") {
        *tokens = 1.into();
    }

    let mut events =
        vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
    for (index, block) in content.iter().enumerate() {
        let (opening, mut deltas) = split(block);
        let is_cut = reply["stop_reason"] == "max_tokens"
            && index + 1 == content.len()
            && is_model_call(block);
        deltas.truncate(deltas.len() - usize::from(is_cut));
        events
            .push(json!({"type": "content_block_start", "index": index, "content_block": opening}));
        events.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        if !is_cut {
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
    }
    events.extend([end, stop]);
    events
}

/// A block as it starts, and the deltas that complete it.
fn split(block: &Value) -> (Value, Vec<Value>) {
    let mut opening = block.clone();
    let mut deltas = Vec::new();
    if is_model_call(block) {
        let input = std::mem::replace(&mut opening["input"], json!({}));
        let input = if input == json!({}) { String::new() } else { input.to_string() };
        let pieces = std::iter::once("").chain(pieces(&input));
        deltas
            .extend(pieces.map(|piece| json!({"type": "input_json_delta", "partial_json": piece})));
    } else if let kind @ ("text" | "thinking") = text(&block["type"]) {
        opening[kind] = "".into();
        if let Some(citations) = opening.get_mut("citations").and_then(Value::as_array_mut) {
            deltas.extend(
                citations
                    .drain(..)
                    .map(|citation| json!({"type": "citations_delta", "citation": citation})),
            );
        }
        deltas.extend(
            pieces(text(&block[kind]))
                .map(|piece| json!({"type": format!("{kind}_delta"), kind: piece})),
        );
        if let Some(signature) = opening.get_mut("signature") {
            let signature = std::mem::replace(signature, "".into());
            deltas.push(json!({"type": "signature_delta", "signature": signature}));
        }
    }
    (opening, deltas)
}

/// Whether the model writes this call itself, token by token. A script's call comes whole.
fn is_model_call(block: &Value) -> bool {
    text(&block["type"]).ends_with("tool_use") && !is_programmatic(block)
}

pub fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    let size = DELTA_BYTES.max(text.len().div_ceil(MAX_DELTAS));
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(size));
        (!piece.is_empty()).then_some(piece)
    })
}
