//! Does what a conversation asks for, until it has an answer or cannot go on.

mod calls;
#[cfg(feature = "local")]
mod local;
mod requests;

use std::time::Instant;

use serde_json::Value;
use tracing::Instrument;
use tracing::field::Empty;

#[cfg(feature = "local")]
pub(super) use self::local::WorkerSlot;
use super::agent::Setup;
use super::checkpoint::DynCheckpoint;
use super::observer::Observer;
use super::{
    Agent, Answer, Conversation, Event, Limit, Next, Prompt, Reason, RunError, UsageError,
};
use crate::tool::DefinitionError;

/// A run that has not begun.
pub(super) struct Plan<'a> {
    pub agent: Agent,
    /// `None` for a conversation of the run's own.
    pub conversation: Option<&'a mut Conversation>,
    pub prompt: Option<Prompt>,
    pub observer: Observer<'a>,
    pub store: Option<Box<dyn DynCheckpoint + 'a>>,
    pub format: Option<AnswerFormat>,
}

pub(super) struct AnswerFormat {
    pub schema: Result<Value, DefinitionError>,
    pub check: fn(&str) -> serde_json::Result<()>,
}

struct Driver<'d, 'a> {
    setup: &'d Setup,
    conversation: &'d mut Conversation,
    observer: Observer<'a>,
    store: Option<Box<dyn DynCheckpoint + 'a>>,
    has_unsaved_changes: bool,
    answer_schema: Option<Value>,
}

impl Plan<'_> {
    pub async fn run(self) -> Result<Answer, RunError> {
        let Self { agent, conversation: lent, prompt, observer, store, format } = self;
        let started = Instant::now();
        let mut own = None;
        let conversation = lent.unwrap_or_else(|| own.insert(Conversation::new()));
        let span = tracing::info_span!(
            "invoke_agent",
            gen_ai.operation.name = "invoke_agent",
            gen_ai.provider.name = "anthropic",
            gen_ai.request.model = agent.0.template.model,
            gen_ai.conversation.id = conversation.id(),
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            error.type = Empty,
        );
        let mut driver = Driver {
            setup: &agent.0,
            conversation,
            observer,
            store,
            has_unsaved_changes: false,
            answer_schema: None,
        };
        let outcome = driver.run(prompt, format).instrument(span.clone()).await;

        let mut summary = driver.observer.summary;
        summary.elapsed = started.elapsed();
        summary.kept_out_bytes = summary.tool_bytes.saturating_sub(summary.context_bytes);
        span.record("gen_ai.usage.input_tokens", summary.usage.total_input_tokens());
        span.record("gen_ai.usage.output_tokens", summary.usage.output_tokens);
        span.record("error.type", outcome.as_ref().err().map(Reason::name));
        driver.observer.emit(|| Event::Finished {
            summary,
            error: outcome.as_ref().err().map(Reason::to_string),
        });
        // A clone shares the history's bytes and has no worker, so an answer holds no process.
        let conversation = driver.conversation.clone();
        match outcome {
            Ok(text) => Ok(Answer { text, value: (), summary, conversation }),
            Err(reason) => Err(RunError::new(reason, summary, conversation)),
        }
    }
}

impl Driver<'_, '_> {
    async fn run(
        &mut self,
        prompt: Option<Prompt>,
        format: Option<AnswerFormat>,
    ) -> Result<String, Reason> {
        let check = format.as_ref().map(|format| format.check);
        self.answer_schema =
            format.map(|format| format.schema).transpose().map_err(Reason::AnswerSchema)?;
        self.check_pending_tools_exist()?;
        prompt.map(|prompt| self.conversation.ask(prompt)).transpose()?;
        if self.conversation.next() == Next::Question && self.conversation.final_text().is_none() {
            return Err(UsageError::new(
                "the conversation has no question to resume: use `agent.ask`",
            )
            .into());
        }
        self.conversation.adopt(&self.setup.template.definitions);
        self.has_unsaved_changes = true;

        let outcome = match self.setup.limits.duration {
            Some(limit) => tokio::time::timeout(limit, self.drive())
                .await
                .unwrap_or(Err(Reason::Limit(Limit::Duration(limit)))),
            None => self.drive().await,
        };
        // After a failed save this is a second try, for the results that came since.
        self.save().await?;
        outcome?;
        let text = self.conversation.final_text().unwrap_or_default().to_owned();
        match check.map(|check| check(&text)) {
            Some(Err(error)) => Err(Reason::AnswerMismatch { text, error }),
            _ => Ok(text),
        }
    }

    async fn drive(&mut self) -> Result<(), Reason> {
        loop {
            match self.conversation.next() {
                Next::Question => return Ok(()),
                Next::Request => self.request().await?,
                Next::Calls => self.answer_calls().await?,
            }
        }
    }

    async fn save(&mut self) -> Result<(), Reason> {
        if let Some(store) = self.store.as_mut().filter(|_| self.has_unsaved_changes) {
            store.save_boxed(self.conversation).await.map_err(Reason::Checkpoint)?;
            self.has_unsaved_changes = false;
        }
        Ok(())
    }

    /// The conversation, for a change that the next `save` must store.
    fn change(&mut self) -> &mut Conversation {
        self.has_unsaved_changes = true;
        self.conversation
    }
}

impl Reason {
    /// For the `error.type` of a span.
    fn name(&self) -> &str {
        match self {
            Self::Api(error) => error.error_type().unwrap_or("api"),
            Self::CutOff(cut_off) => cut_off.stop_reason.as_str(),
            Self::Limit(_) => "limit",
            Self::NeedsApproval(_) => "needs_approval",
            Self::Checkpoint(_) => "checkpoint",
            _ => "_OTHER",
        }
    }
}
