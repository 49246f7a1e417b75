//! The settings that go into each request.

use serde_json::{Map, Value};

/// Whether the model must use a tool. A forced choice holds for the first request of each
/// question only, since otherwise the model could never answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must use some tool.
    Any,
    /// It must use the direct tool of this name. [`force!`](crate::force) checks that at compile time.
    Tool(String),
    /// It may use none.
    None,
}

/// How the model thinks. Each model accepts only some of these, so none is sent by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Thinking {
    /// The model decides when and how much, and its thinking is summarised in events.
    Adaptive,
    /// Up to this many tokens, at least 1,024, on older models.
    Budget(u32),
    /// Not at all.
    Disabled,
}

#[derive(Clone)]
pub(super) struct Options {
    pub model: String,
    pub max_tokens: u32,
    pub system: String,
    pub stream: bool,
    pub threads: Option<bool>,
    pub cache: bool,
    pub tool_choice: ToolChoice,
    pub parallel_calls: bool,
    pub thinking: Option<Thinking>,
    pub compact_at: Option<u64>,
    pub betas: Vec<String>,
    pub extra: Map<String, Value>,
}

impl Options {
    pub fn new(model: String) -> Self {
        Self {
            model,
            max_tokens: 16_000,
            system: String::new(),
            stream: true,
            threads: None,
            cache: true,
            tool_choice: ToolChoice::Auto,
            parallel_calls: true,
            thinking: None,
            compact_at: None,
            betas: Vec::new(),
            extra: Map::new(),
        }
    }
}

impl From<crate::ForcedTool> for ToolChoice {
    fn from(tool: crate::ForcedTool) -> Self {
        Self::Tool(tool.name().into())
    }
}
