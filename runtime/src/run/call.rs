//! One call of a tool, and what can be decided about it.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::ser::{Error as _, SerializeStruct};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::api::ToolUse;
use crate::tool::{Caller, Failure, Output};

/// What a call gave. The model or script gets a failure's message, after `Error: `.
pub type CallResult = Result<Output, Failure>;

/// A call that the model or one of its scripts has made. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub(crate) id: Arc<str>,
    pub(crate) name: Arc<str>,
    pub(crate) arguments: Arc<str>,
    pub(crate) caller: Caller,
}

impl Call {
    /// Unique to this call. A model that tries again uses a new id, so it is no idempotency key
    /// for your business operation.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments as the JSON text that came.
    pub fn arguments_json(&self) -> &str {
        &self.arguments
    }

    /// The arguments, read as `T`, such as `serde_json::Value`. A tool is more lenient than this:
    /// it takes `"30"` for an integer. So a guard should deny what it cannot read.
    pub fn arguments<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.arguments)
    }

    /// Who made the call.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(crate) fn is_direct(&self) -> bool {
        self.caller == Caller::Direct
    }
}

impl From<&ToolUse> for Call {
    fn from(block: &ToolUse) -> Self {
        let ToolUse { id, name, input, script_id } = block.clone();
        Self {
            id,
            name,
            arguments: input,
            caller: script_id.map_or(Caller::Direct, |id| Caller::Script { id }),
        }
    }
}

impl Serialize for Call {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut call = serializer.serialize_struct("Call", 4)?;
        call.serialize_field("id", self.id())?;
        call.serialize_field("name", self.name())?;
        call.serialize_field(
            "arguments",
            serde_json::from_str::<&RawValue>(&self.arguments).map_err(S::Error::custom)?,
        )?;
        call.serialize_field("caller", &self.caller)?;
        call.end()
    }
}

/// The verdict of an approver or a hook on a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Run it.
    Allow,
    /// Do not run it, and give the model this reason.
    Deny(String),
    /// Run it with these arguments.
    Edit(Value),
}

/// What the model is told when the runtime answers for a tool.
pub(crate) mod told {
    use std::fmt::Display;

    use crate::tool::Failure;

    pub fn not_run(why: impl Display) -> Failure {
        Failure::new(format_args!("The call was not run: {why}"))
    }

    pub fn denied(reason: &str) -> Failure {
        not_run(format_args!("it was denied. {reason}"))
    }

    pub fn outcome_unknown(why: impl Display) -> Failure {
        Failure::new(format_args!(
            "{why}. Its outcome is unknown: it may have taken effect, so check before you repeat it."
        ))
    }

    pub fn interrupted() -> Failure {
        outcome_unknown("The call was interrupted")
    }

    pub fn too_large(bytes: usize, limit: impl Display) -> Failure {
        Failure::new(format_args!(
            "The call ran, but its result was dropped: {bytes} bytes is more than {limit}. Ask for less at a time."
        ))
    }
}
