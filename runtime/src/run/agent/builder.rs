//! Setting up an agent: what it is made of, and its limits.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::offering::{Inventory, Offering};
use super::options::Options;
use super::state::{Given, IntoState, Joins, Missing, Supplies};
use super::template::Template;
use super::{Agent, BuildError, Limits, Setup};
use crate::api::{Client, ServerTool};
use crate::run::dispatch::{Dispatcher, Entry, Policy};
use crate::sandbox::Sandbox;
use crate::tool::{NoState, State, Tools};

/// Sets up an [`Agent`]. `S` is the state that its tools take.
///
/// For state that differs per request, keep a builder without its state, and finish a clone each
/// time. Clones share the connections, the rendered tools and the tools' concurrency caps.
///
/// ```
/// use toolwright::{Agent, AgentBuilder, BuildError};
///
/// struct User(String);
///
/// fn agent_for(shared: &AgentBuilder<User>, name: &str) -> Result<Agent, BuildError> {
///     shared.clone().state(User(name.into())).build()
/// }
/// ```
#[must_use]
pub struct AgentBuilder<S: ?Sized = NoState, Supply = Missing> {
    pub(super) parts: Parts,
    types: PhantomData<fn(&S, Supply)>,
}

#[derive(Clone)]
pub(super) struct Parts {
    client: Client,
    inventory: Arc<Inventory>,
    /// Rendered from the inventory by the first `build()` of any clone.
    offering: Arc<OnceLock<Result<Arc<Offering>, BuildError>>>,
    state: State,
    limits: Limits,
    pub options: Options,
    pub policy: Policy,
}

impl AgentBuilder {
    pub(super) fn new(client: Client, model: String) -> Self {
        Self::of(Parts {
            client,
            inventory: Arc::default(),
            offering: Arc::default(),
            state: Arc::new(()),
            limits: Limits { turns: 25, pauses: 10_000, tokens: None, duration: None },
            options: Options::new(model),
            policy: Policy::default(),
        })
    }
}

impl<S: ?Sized, Supply> AgentBuilder<S, Supply> {
    /// Adds a set of tools.
    pub fn tools<T: ?Sized>(mut self, tools: &Tools<T>) -> AgentBuilder<S::State, Supply>
    where
        S: Joins<T>,
    {
        self.inventory().sets.push(Entry::all_of(tools));
        AgentBuilder::of(self.parts)
    }

    /// Gives the tools their state: a value, or an `Arc` of one. It comes after [`tools`](Self::tools).
    pub fn state(mut self, state: impl IntoState<S>) -> AgentBuilder<S, Given> {
        self.parts.state = state.into_state();
        AgentBuilder::of(self.parts)
    }

    /// Adds a tool that Anthropic runs, such as web search.
    pub fn server_tool(mut self, tool: ServerTool) -> Self {
        self.inventory().server_tools.push(tool);
        self
    }

    /// Where scripts run. The default is [`Sandbox::hosted`].
    pub fn sandbox(mut self, sandbox: impl Into<Sandbox>) -> Self {
        self.inventory().sandbox = sandbox.into();
        self
    }

    /// The most replies in one run for which the model runs. The default is 25. A script's pauses
    /// do not count.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.parts.limits.turns = turns;
        self
    }

    /// The most times in one run that scripts wait for calls. The default is 10,000.
    pub fn max_pauses(mut self, pauses: u32) -> Self {
        self.parts.limits.pauses = pauses;
        self
    }

    /// Sends no further request once a run has used this many tokens, input and output together.
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.parts.limits.tokens = Some(tokens);
        self
    }

    /// Ends a run after this long, cancelling whatever is under way.
    pub fn max_duration(mut self, duration: Duration) -> Self {
        self.parts.limits.duration = Some(duration);
        self
    }

    /// Checks the tools and settings against the API's rules. No request is sent.
    pub fn build(self) -> Result<Agent, BuildError>
    where
        Supply: Supplies<S>,
    {
        let Parts { client, inventory, offering, state, limits, options, policy } = self.parts;
        if policy.concurrency == 0 {
            return Err(BuildError::new(
                "`concurrency` is 0, so no call could run: make it 1 or more",
            ));
        }
        let offering = offering.get_or_init(|| inventory.render().map(Arc::new)).clone()?;
        let template = Template::new(options, &offering, client.is_anthropic())?;
        let dispatcher = Arc::new(Dispatcher { toolbox: offering.toolbox.clone(), state, policy });
        Ok(Agent(Arc::new(Setup { client, offering, template, dispatcher, limits })))
    }

    fn of(parts: Parts) -> Self {
        Self { parts, types: PhantomData }
    }

    fn inventory(&mut self) -> &mut Inventory {
        self.parts.offering = Arc::default();
        Arc::make_mut(&mut self.parts.inventory)
    }
}

impl<S: ?Sized, Supply> Clone for AgentBuilder<S, Supply> {
    fn clone(&self) -> Self {
        Self::of(self.parts.clone())
    }
}

impl<S: ?Sized, Supply> fmt::Debug for AgentBuilder<S, Supply> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("AgentBuilder")
            .field("model", &self.parts.options.model)
            .finish_non_exhaustive()
    }
}
