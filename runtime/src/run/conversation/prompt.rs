//! What the user says.

use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;

use crate::api::json;
use crate::tool::Content;

/// A question: text, with any images and documents. A string converts into one.
///
/// ```
/// use toolwright::{Image, Prompt};
///
/// # fn question(receipt: Image) -> Prompt {
/// Prompt::new("What is the total on this receipt?").attach(receipt)
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Prompt {
    attachments: Vec<Bytes>,
    text: String,
}

impl Prompt {
    /// A question in words.
    pub fn new(text: impl Into<String>) -> Self {
        Self { attachments: Vec::new(), text: text.into() }
    }

    /// Adds an [`Image`](crate::Image) or a [`Document`](crate::Document). Attachments go before
    /// the text, in order.
    pub fn attach(mut self, content: impl Into<Content>) -> Self {
        self.attachments.push(serialise(&content.into()));
        self
    }

    /// Adds any other content block, as the API documents it.
    pub fn attach_raw(mut self, block: &Value) -> Self {
        self.attachments.push(serialise(block));
        self
    }

    pub(super) fn into_blocks(mut self) -> Vec<Bytes> {
        if !self.text.trim().is_empty() {
            self.attachments.push(serialise(&Content::Text(self.text)));
        }
        self.attachments
    }
}

pub(super) fn serialise(block: &impl Serialize) -> Bytes {
    let mut bytes = Vec::new();
    json::push(&mut bytes, block);
    bytes.into()
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}
