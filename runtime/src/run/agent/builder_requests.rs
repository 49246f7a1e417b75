//! Setting up an agent: what its requests say.

use serde_json::Value;

use super::{AgentBuilder, Thinking, ToolChoice};

/// What the requests say.
impl<S: ?Sized, Supply> AgentBuilder<S, Supply> {
    /// The system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.parts.options.system = prompt.into();
        self
    }

    /// The most tokens in one reply. The default is 16,000.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.parts.options.max_tokens = tokens;
        self
    }

    /// Whether replies are streamed. The default is true.
    pub fn stream(mut self, stream: bool) -> Self {
        self.parts.options.stream = stream;
        self
    }

    /// Whether the server keeps the history, so that a request carries only what is new. By default
    /// it does only for hosted scripts at Anthropic's own endpoint: threads end zero data retention,
    /// and a gateway may ignore them.
    pub fn threads(mut self, threads: bool) -> Self {
        self.parts.options.threads = Some(threads);
        self
    }

    /// Whether to use the prompt cache. The default is true.
    pub fn cache(mut self, cache: bool) -> Self {
        self.parts.options.cache = cache;
        self
    }

    /// Makes the model use a tool first, or none at all.
    pub fn tool_choice(mut self, choice: impl Into<ToolChoice>) -> Self {
        self.parts.options.tool_choice = choice.into();
        self
    }

    /// Whether one reply may hold several direct calls. The default is true, and hosted scripts need it.
    pub fn parallel_calls(mut self, allowed: bool) -> Self {
        self.parts.options.parallel_calls = allowed;
        self
    }

    /// How the model thinks.
    pub fn thinking(mut self, thinking: Thinking) -> Self {
        self.parts.options.thinking = Some(thinking);
        self
    }

    /// Has the server summarise the history once it passes this many input tokens, 50,000 or more. It
    /// does not work with threads.
    pub fn compaction(mut self, at_tokens: u64) -> Self {
        self.parts.options.compact_at = Some(at_tokens);
        self
    }

    /// Adds a name to the `anthropic-beta` header.
    pub fn beta(mut self, name: impl Into<String>) -> Self {
        self.parts.options.betas.push(name.into());
        self
    }

    /// Sets any other field of the request, such as `metadata` or `output_config`.
    pub fn extra(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.parts.options.extra.insert(field.into(), value.into());
        self
    }
}
