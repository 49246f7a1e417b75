//! The one decoder. A plain reply is read as a stream of a single chunk.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::calls::{OpenCall, WireCall, WireFunction, add_piece};
use super::history::Said;
use crate::protocol::json::{StreamedText, text_of, value_of};
use crate::protocol::openai::WireUsage;
use crate::protocol::{ApiError, Assembler, Delta, OnDelta, Reply, StopReason};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    model: Option<&'a RawValue>,
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    delta: Option<WireMessage<'a>>,
    message: Option<WireMessage<'a>>,
    finish_reason: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct WireMessage<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<&'a RawValue>,
    reasoning: Option<&'a RawValue>,
    reasoning_content: Option<&'a RawValue>,
    reasoning_details: Option<&'a RawValue>,
    tool_calls: Option<Vec<WireCall<'a>>>,
    /// The form from before there were tools.
    function_call: Option<WireFunction<'a>>,
}

#[derive(Default)]
pub(super) struct Draft {
    id: Option<String>,
    model: Option<String>,
    usage: WireUsage,
    said: Said,
    content: StreamedText,
    reasoning: StreamedText,
    reasoning_content: StreamedText,
    has_refused: bool,
    finish_reason: Option<String>,
    /// Snowflake's are empty, so only `[DONE]` ends its reply.
    gives_no_reasons: bool,
    kept_bytes: usize,
    is_done: bool,
}

pub(super) fn read(body: &[u8]) -> Result<Reply, ApiError> {
    let chunk: Chunk =
        serde_json::from_slice(body).map_err(|error| ApiError::not_a_reply(body, error))?;
    if chunk.choices.iter().flatten().all(|choice| choice.message.is_none()) {
        return Err(ApiError::not_a_reply(body, "it has no message in `choices`"));
    }
    let mut draft = Draft::default();
    draft.add(chunk, None)?;
    draft.into_reply()
}

/// An assistant's message of the history.
pub(super) fn read_said(json: &str) -> serde_json::Result<Said> {
    let mut draft = Draft::default();
    draft.add_message(serde_json::from_str(json)?, true, None);
    Ok(draft.said)
}

impl Assembler for Draft {
    fn apply(&mut self, data: &str, on_delta: OnDelta) -> Result<(), ApiError> {
        match data.trim() {
            "" => {}
            "[DONE]" => self.is_done = true,
            json => {
                let chunk: Chunk = serde_json::from_str(json).map_err(ApiError::malformed)?;
                if chunk.choices.is_none()
                    && let Some(error) = ApiError::from_event(json.as_bytes())
                {
                    return Err(error);
                }
                self.add(chunk, on_delta)?;
            }
        }
        Ok(())
    }

    fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }

    fn has_stopped(&self) -> bool {
        self.is_done
    }

    fn finish(self: Box<Self>) -> Result<Reply, ApiError> {
        // A gateway says `[DONE]` also when the server behind it has broken off.
        let calls = &self.said.calls;
        let has_whole_calls = !calls.is_empty() && calls.iter().all(OpenCall::has_whole_arguments);
        if self.finish_reason.is_none()
            && !(self.is_done && (has_whole_calls || self.gives_no_reasons))
        {
            return Err(ApiError::connection("the stream ended before the reply did"));
        }
        self.into_reply()
    }
}

impl Draft {
    fn add(&mut self, chunk: Chunk, mut on_delta: OnDelta) -> Result<(), ApiError> {
        let choices = chunk.choices.unwrap_or_default();
        if let Some(error) = chunk.error.or(choices.iter().find_map(|choice| choice.error)) {
            return Err(ApiError::from_stream(&format!(r#"{{"error":{error}}}"#)));
        }
        let filled = |json| text_of(json).filter(|text| !text.is_empty());
        if self.id.is_none() {
            self.id = filled(chunk.id);
        }
        if self.model.is_none() {
            self.model = filled(chunk.model);
        }
        if let Some(usage) = value_of(chunk.usage).filter(WireUsage::has_counts) {
            self.usage = usage;
        }
        for choice in choices.into_iter().filter(|choice| choice.index.unwrap_or(0) == 0) {
            // Some streams end with all of the message again.
            let has_said_nothing = self.said.text.is_empty() && self.said.calls.is_empty();
            if let Some(message) = choice.message.filter(|_| has_said_nothing) {
                self.said = Said::default();
                self.add_message(message, true, on_delta.as_deref_mut());
            } else if let Some(delta) = choice.delta {
                self.add_message(delta, false, on_delta.as_deref_mut());
            }
            match text_of(choice.finish_reason) {
                Some(reason) if reason.is_empty() => self.gives_no_reasons = true,
                Some(reason) => self.finish_reason = Some(reason),
                None => {}
            }
        }
        Ok(())
    }

    fn add_message(&mut self, message: WireMessage, is_whole: bool, mut on_delta: OnDelta) {
        let (said, kept_bytes) = (&mut self.said, &mut self.kept_bytes);
        let mut announce = |text: String, delta: fn(String) -> Delta| {
            *kept_bytes += text.len();
            if let Some(on_delta) = on_delta.as_mut().filter(|_| !text.is_empty()) {
                on_delta(delta(text));
            }
        };
        let named = self.reasoning_content.text_of(message.reasoning_content);
        let short = self.reasoning.text_of(message.reasoning);
        if let Some(text) = &named {
            said.reasoning_content.get_or_insert_default().push_str(text);
        }
        said.reasoning += short.as_deref().unwrap_or_default();
        let thought = named.filter(|text| !text.is_empty()).or(short);
        announce(thought.unwrap_or_default(), Delta::Thinking);

        let refusal = text_of(message.refusal).unwrap_or_default();
        self.has_refused |= !refusal.is_empty();
        let mut text = self.content.text_of(message.content).unwrap_or_default() + &refusal;
        // Mistral's content may be a list.
        if message.content.is_some_and(|json| json.get().starts_with('[')) {
            for part in value_of::<Vec<Value>>(message.content).unwrap_or_default() {
                text += part["text"].as_str().unwrap_or_default();
                let thoughts = part["thinking"].as_array().into_iter().flatten();
                let thought: String = thoughts.filter_map(|part| part["text"].as_str()).collect();
                said.thinking_part += &thought;
                announce(thought, Delta::Thinking);
            }
        }
        said.text += &text;
        announce(text, Delta::Text);

        *kept_bytes +=
            message.reasoning_details.map_or(0, |json| json.get().len().saturating_sub(2));
        for detail in value_of::<Vec<Value>>(message.reasoning_details).unwrap_or_default() {
            add_detail(&mut said.reasoning_details, detail, is_whole);
        }
        let mut calls = message.tool_calls.unwrap_or_default();
        if calls.is_empty() {
            calls.extend(message.function_call.map(WireCall::from));
        }
        for wire in calls {
            let call = OpenCall::from(wire);
            let (before, bytes) = (said.calls.len(), call.bytes());
            if bytes == 0 {
                continue;
            }
            if is_whole {
                said.calls.push(call);
            } else {
                add_piece(&mut said.calls, call, wire);
            }
            *kept_bytes += bytes + (said.calls.len() - before) * CALL_BYTES;
        }
    }

    fn into_reply(mut self) -> Result<Reply, ApiError> {
        self.said.calls.retain(|call| !call.name.is_empty() || !call.arguments.is_empty());
        let stop_reason = match self.finish_reason.as_deref().unwrap_or_default() {
            "length" | "max_tokens" => StopReason::MaxTokens,
            "model_length" => StopReason::ContextWindowExceeded,
            "content_filter" => StopReason::Refusal,
            _ if self.has_refused => StopReason::Refusal,
            word @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(ApiError::connection(format_args!("the reply ended with `{word}`")));
            }
            _ if self.said.calls.iter().any(|call| call.name.is_empty()) => {
                return Err(ApiError::malformed("a call has no name"));
            }
            _ if !self.said.calls.is_empty() => StopReason::ToolUse,
            "" | "stop" | "eos" | "eos_token" | "end_turn" | "stop_sequence" => StopReason::EndTurn,
            other => StopReason::Other(other.to_owned()),
        };
        let usage = self.usage.by_model(self.model.as_deref());
        Reply::new(self.id, self.model, self.said.into_blocks(), stop_reason, usage)
    }
}

/// What a call counts for beside its text. This bounds the search for the call that a piece belongs to.
const CALL_BYTES: usize = 2000;

/// OpenRouter streams the text of a detail in pieces, and its signature after them.
fn add_detail(details: &mut Vec<Value>, detail: Value, is_whole: bool) {
    let is_same = |last: &&mut Value| {
        let is_signed = last["signature"].as_str().is_some_and(|text| !text.is_empty());
        (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
            && !(is_whole || is_signed || detail["data"].is_string())
    };
    let (Some(Value::Object(last)), Some(fields)) =
        (details.last_mut().filter(is_same), detail.as_object())
    else {
        return details.push(detail);
    };
    for (name, value) in fields {
        match (name.as_str(), last.get_mut(name), value) {
            ("text" | "summary", Some(Value::String(text)), Value::String(more)) => *text += more,
            (.., Value::Null) => {}
            _ => _ = last.insert(name.clone(), value.clone()),
        }
    }
}
