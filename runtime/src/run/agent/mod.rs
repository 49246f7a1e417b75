//! An agent: a model, its tools and its settings, checked and rendered once.

mod builder;
mod builder_calls;
mod builder_requests;
mod offering;
mod options;
pub mod state;
mod template;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::builder::AgentBuilder;
use self::offering::Offering;
pub use self::options::{Thinking, ToolChoice};
use self::template::Template;
use super::dispatch::Dispatcher;
use super::driver::Plan;
use super::observer::Observer;
use super::{Conversation, Prompt, Run};
use crate::api::Client;
use crate::message_error::message_error;

/// Runs the loop between a model and your tools. Clones are cheap, and one agent can serve many
/// conversations at once.
///
/// ```no_run
/// use toolwright::{Agent, Client, Conversation, Tools, tool, tools};
///
/// /// The price of an item, in cents.
/// #[tool(programmatic)]
/// async fn price(item: &str) -> u32 {
///     item.len() as u32 * 100
/// }
///
/// static TOOLS: Tools = tools![price];
///
/// # async fn demo() -> Result<(), Box<dyn std::error::Error>> {
/// let agent = Agent::builder(Client::from_env()?, "claude-opus-5-5").tools(&TOOLS).build()?;
/// println!("{}", agent.run("Which costs more, tea or coffee?").await?.text());
///
/// let mut chat = Conversation::new();
/// agent.ask(&mut chat, "What does tea cost?").await?;
/// agent.ask(&mut chat, "And cocoa?").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Agent(pub(super) Arc<Setup>);

pub(super) struct Setup {
    pub client: Client,
    pub offering: Arc<Offering>,
    pub template: Template,
    pub dispatcher: Arc<Dispatcher>,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub turns: u32,
    pub pauses: u32,
    pub tokens: Option<u64>,
    pub duration: Option<Duration>,
}

impl Agent {
    /// Starts to set up an agent for `model`, such as `"claude-opus-5-5"`.
    pub fn builder(client: Client, model: impl Into<String>) -> AgentBuilder {
        AgentBuilder::new(client, model.into())
    }

    /// Answers one question in a new conversation.
    pub fn run<'a>(&self, prompt: impl Into<Prompt>) -> Run<'a> {
        self.plan(None, Some(prompt.into()))
    }

    /// Answers a question in a conversation that you keep, also if the run fails or is dropped.
    pub fn ask<'a>(
        &self,
        conversation: &'a mut Conversation,
        prompt: impl Into<Prompt>,
    ) -> Run<'a> {
        self.plan(Some(conversation), Some(prompt.into()))
    }

    /// Carries on where a conversation stopped. If it had finished, this gives its answer again
    /// and sends nothing.
    pub fn resume<'a>(&self, conversation: &'a mut Conversation) -> Run<'a> {
        self.plan(Some(conversation), None)
    }

    fn plan<'a>(
        &self,
        conversation: Option<&'a mut Conversation>,
        prompt: Option<Prompt>,
    ) -> Run<'a> {
        Run::new(Plan {
            agent: self.clone(),
            conversation,
            prompt,
            observer: Observer::default(),
            store: None,
            format: None,
        })
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let tools: Vec<_> = self.0.offering.toolbox.tools().map(|tool| &tool.name).collect();
        f.debug_struct("Agent")
            .field("model", &self.0.template.model)
            .field("tools", &tools)
            .finish_non_exhaustive()
    }
}

/// An agent's tools or settings are such that the API would refuse them, or its sandbox cannot
/// start. The message names the cause and the remedy.
#[derive(Clone)]
pub struct BuildError(String);

impl BuildError {
    fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

message_error!(BuildError);
