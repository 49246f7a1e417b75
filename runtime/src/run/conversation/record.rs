//! The stored form. A record holds what changed since a cursor; from the start, that is everything.

use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::history::Message;
use super::pending::Pending;
use super::{Conversation, Definitions, Mark, Phase, State};
use crate::api::{Block, BlockKind};

pub(crate) const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(deserialize_with = "known_version")]
    version: u64,
    /// How many messages came before.
    from: usize,
    definitions: Option<Definitions>,
    messages: Vec<String>,
    marks: Vec<Mark>,
    state: State,
}

/// How much of a conversation is stored.
#[derive(Clone, Default)]
pub(crate) struct Cursor {
    id: Option<String>,
    messages: usize,
    bytes: usize,
    marks: usize,
    retractions: u32,
    definitions: Definitions,
}

impl Conversation {
    pub(crate) fn cursor(&self) -> Cursor {
        Cursor {
            id: Some(self.state.id.clone()),
            messages: self.history.messages(),
            bytes: self.history.bytes(),
            marks: self.pending.marks.len(),
            retractions: self.state.retractions,
            definitions: self.definitions.clone(),
        }
    }

    /// `None` if this conversation does not carry on from the cursor.
    pub(crate) fn record_since(&self, cursor: &Cursor) -> Option<Record> {
        if cursor.id.as_ref().is_some_and(|id| *id != self.state.id) {
            return None;
        }
        if cursor.id.is_some() && self.state.retractions > cursor.retractions {
            return self.record_since(&Cursor::default());
        }
        if self.state.retractions < cursor.retractions
            || self.history.offset(cursor.messages)? != cursor.bytes
        {
            return None;
        }
        let stored_marks =
            if cursor.messages == self.history.messages() { cursor.marks } else { 0 };
        let is_same = |a: &[u8], b: &[u8]| std::ptr::eq(a, b) || a == b;
        let (old, new) = (&cursor.definitions, &self.definitions);
        Some(Record {
            version: VERSION,
            from: cursor.messages,
            definitions: (cursor.messages == 0
                || !is_same(&old.tools, &new.tools)
                || !is_same(&old.system, &new.system))
            .then(|| new.clone()),
            messages: self.history.messages_from(cursor.messages).collect(),
            marks: self.pending.marks.get(stored_marks..)?.to_vec(),
            state: self.state.clone(),
        })
    }

    /// On an error, which says what is wrong with the record, the conversation must be dropped.
    pub(crate) fn replay(&mut self, record: Record) -> Result<(), String> {
        if record.from == 0 {
            *self = Self::new();
        } else if record.from != self.history.messages() {
            return Err(format!(
                "it starts at message {}, not {}",
                record.from,
                self.history.messages()
            ));
        }
        let mut last = None;
        for text in record.messages {
            let unreadable =
                |error| format!("message {} cannot be read: {error}", self.history.messages());
            last = Some(serde_json::from_str::<Message>(&text).map_err(unreadable)?);
            self.history.push_serialised(&text);
        }
        if let Some(last) = last {
            // Only the model makes calls, and a prompt may hold blocks of any shape.
            let content = if last.role == "assistant" { &last.content[..] } else { &[] };
            let blocks: Result<Vec<_>, _> =
                content.iter().map(|block| Block::parse(block.get().to_owned())).collect();
            self.pending = Pending::of(
                &blocks.map_err(|error| format!("the last message cannot be read: {error}"))?,
            );
        }
        for mark in record.marks {
            self.check_content(&mark)?;
            // The last answer would have become a message.
            if !self.pending.apply(mark) || self.pending.unanswered == 0 {
                return Err("it marks a call that is not pending".to_owned());
            }
        }
        if self.pending.unanswered > 0 && record.state.phase != Phase::Working {
            return Err("it has pending calls, but no question in hand".to_owned());
        }
        self.definitions = record.definitions.unwrap_or_else(|| self.definitions.clone());
        self.state = record.state;
        Ok(())
    }

    /// What a mark carries will reach a tool or the history unread.
    fn check_content(&self, mark: &Mark) -> Result<(), String> {
        match mark {
            Mark::Suspended { arguments, .. }
            | Mark::Approved { arguments: Some(arguments), .. } => {
                serde_json::from_str::<IgnoredAny>(arguments)
                    .map_err(|error| format!("edited arguments: {error}"))?;
            }
            Mark::Answered { call, result }
                if let Some(pending) = self.pending.calls.get(*call) =>
            {
                let id = pending.call.id();
                let block = Block::parse(String::from_utf8_lossy(result).into_owned());
                let kind = block.map(|block| block.kind);
                if !matches!(kind, Ok(BlockKind::ServerResult { call_id }) if call_id == id) {
                    return Err(format!("the result of call {id} is not a result for that call"));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Serialize for Conversation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.record_since(&Cursor::default()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Conversation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut conversation = Self::new();
        let replayed = conversation.replay(Record::deserialize(deserializer)?);
        replayed.map_err(|why| {
            D::Error::custom(format_args!("the stored conversation is damaged: {why}"))
        })?;
        Ok(conversation)
    }
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match u64::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(D::Error::custom(format_args!(
            "the conversation is stored in format version {other}, and this Toolwright reads version {VERSION}: upgrade it"
        ))),
    }
}

/// JSON kept inside a string, so that a store that reorders keys (such as `jsonb`) cannot change
/// the bytes that signatures and the prompt cache depend on.
pub(super) mod json_text {
    use bytes::Bytes;

    use super::*;

    pub fn serialize<S: Serializer>(json: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&String::from_utf8_lossy(json))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        let json = String::deserialize(deserializer)?;
        if !json.is_empty() {
            serde_json::from_str::<IgnoredAny>(&json).map_err(D::Error::custom)?;
        }
        Ok(json.into())
    }
}
