//! What a tool receives beside its arguments: the application's state and the facts of the call.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// The `S` of a `Tools<S>`, or `()` when none is given.
pub(crate) type State = Arc<dyn Any + Send + Sync>;

/// Lends a part of the application's state to `#[state]` parameters. Every type provides itself.
///
/// ```
/// # struct Db;
/// struct App {
///     db: Db,
/// }
///
/// impl toolwright::Provides<Db> for App {
///     fn provide(&self) -> &Db {
///         &self.db
///     }
/// }
/// ```
pub trait Provides<Part: ?Sized> {
    /// The part.
    fn provide(&self) -> &Part;
}

impl<T> Provides<T> for T {
    fn provide(&self) -> &T {
        self
    }
}

/// Who made a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Caller {
    /// The model itself.
    Direct,
    /// A script that the model wrote.
    Script {
        /// The id of the script.
        id: Arc<str>,
    },
}

/// The facts of one call. A tool asks for them with a `#[context]` parameter.
///
/// ```
/// let call = toolwright::CallContext::standalone("toolu_1", toolwright::Caller::Direct);
/// assert_eq!(call.script_id(), None);
/// ```
pub struct CallContext {
    id: Arc<str>,
    caller: Caller,
    deadline: Instant,
    /// The loop's concurrency permits, kept for exactly as long as the tool's body runs.
    _hold: Option<Arc<dyn Any + Send + Sync>>,
}

impl CallContext {
    pub(crate) fn new(
        id: Arc<str>,
        caller: Caller,
        deadline: Instant,
        hold: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Self {
        Self { id, caller, deadline, _hold: hold }
    }

    /// A context for a call made outside an agent, as in a unit test. Its deadline is a minute away.
    pub fn standalone(id: &str, caller: Caller) -> Self {
        Self::new(id.into(), caller, Instant::now() + Duration::from_secs(60), None)
    }

    /// The call's id. A model that tries again uses a new one, so it is no idempotency key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Who made the call.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The id of the script that made the call, if one did.
    pub fn script_id(&self) -> Option<&str> {
        match &self.caller {
            Caller::Direct => None,
            Caller::Script { id } => Some(id),
        }
    }

    /// When the runtime stops waiting for the result.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }
}

/// A copy leaves the permits behind, so a tool that stores one blocks no later call.
impl Clone for CallContext {
    fn clone(&self) -> Self {
        Self::new(self.id.clone(), self.caller.clone(), self.deadline, None)
    }
}

impl fmt::Debug for CallContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallContext")
            .field("id", &self.id)
            .field("caller", &self.caller)
            .field("deadline", &self.deadline)
            .finish()
    }
}
