//! Token counts.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Tokens that were billed, including those of compaction and fallbacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Input that was written to the prompt cache.
    pub cache_creation_input_tokens: u64,
    /// Input that was read from the prompt cache.
    pub cache_read_input_tokens: u64,
    /// Output, thinking included.
    pub output_tokens: u64,
}

impl Usage {
    /// All input, cached or not.
    pub fn total_input_tokens(&self) -> u64 {
        self.input_tokens
            .saturating_add(self.cache_creation_input_tokens)
            .saturating_add(self.cache_read_input_tokens)
    }

    /// All input and output.
    pub fn total_tokens(&self) -> u64 {
        self.total_input_tokens().saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        for (sum, more) in [
            (&mut self.input_tokens, other.input_tokens),
            (&mut self.cache_creation_input_tokens, other.cache_creation_input_tokens),
            (&mut self.cache_read_input_tokens, other.cache_read_input_tokens),
            (&mut self.output_tokens, other.output_tokens),
        ] {
            *sum = sum.saturating_add(more);
        }
    }
}

/// `usage` as it is sent: any field may be missing.
#[derive(Default, Deserialize)]
pub(super) struct WireUsage {
    #[serde(rename = "type")]
    kind: Option<String>,
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    iterations: Option<Vec<WireUsage>>,
}

impl WireUsage {
    /// A stream's counts are cumulative: those present replace the earlier ones.
    pub fn update(&mut self, later: Self) {
        self.input_tokens = later.input_tokens.or(self.input_tokens);
        self.cache_creation_input_tokens =
            later.cache_creation_input_tokens.or(self.cache_creation_input_tokens);
        self.cache_read_input_tokens =
            later.cache_read_input_tokens.or(self.cache_read_input_tokens);
        self.output_tokens = later.output_tokens.or(self.output_tokens);
        self.iterations = later.iterations.or(self.iterations.take());
    }

    pub fn fell_back(&self) -> bool {
        self.iterations
            .iter()
            .flatten()
            .any(|step| step.kind.as_deref() == Some("fallback_message"))
    }

    /// The top-level counts leave compaction out; `iterations` has every step.
    pub fn total(&self) -> Usage {
        match self.iterations.as_deref() {
            Some(steps @ [_, ..]) => steps.iter().fold(Usage::default(), |mut sum, step| {
                sum += step.total();
                sum
            }),
            _ => Usage {
                input_tokens: self.input_tokens.unwrap_or(0),
                cache_creation_input_tokens: self.cache_creation_input_tokens.unwrap_or(0),
                cache_read_input_tokens: self.cache_read_input_tokens.unwrap_or(0),
                output_tokens: self.output_tokens.unwrap_or(0),
            },
        }
    }
}
