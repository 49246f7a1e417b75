//! One tool, from its draft to the checked definition that the loop offers and calls.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{ArgumentError, CallContext, DefinitionError, Failure, Output, State};

pub type ToolFuture = Pin<Box<dyn Future<Output = Result<Output, Failure>> + Send>>;

pub(super) type Handler = Arc<
    dyn Fn(&Decoder, &State, &str, CallContext) -> Result<ToolFuture, ArgumentError> + Send + Sync,
>;

pub(super) struct Decoder;

impl Decoder {
    pub fn to_value(&self, text: &str) -> Result<Value, ArgumentError> {
        serde_json::from_str(text).map_err(|error| ArgumentError(error.to_string()))
    }
}

#[derive(Clone)]
pub enum Returns {
    Text,
    Json(Option<Value>),
}

#[derive(Clone, Default)]
pub struct Options {
    pub direct: bool,
    pub programmatic: bool,
    pub strict: bool,
    pub defer_loading: bool,
    pub approval: bool,
    pub idempotent: bool,
    pub timeout: Option<Duration>,
    pub concurrency: Option<usize>,
    pub output: Option<String>,
    pub examples: Vec<Value>,
}

#[derive(Clone)]
pub struct Draft {
    pub(super) name: String,
    pub(super) docs: String,
    pub(super) options: Options,
    pub(super) schema: Value,
    pub(super) returns: Returns,
    handler: Handler,
}

impl Draft {
    pub(super) fn new(name: String, docs: String, schema: Value, handler: Handler) -> Self {
        Self { name, docs, options: Options::default(), schema, returns: Returns::Text, handler }
    }

    pub(super) fn finish(self) -> Result<Tool, DefinitionError> {
        let Options {
            direct,
            programmatic,
            defer_loading,
            approval,
            idempotent,
            timeout,
            concurrency,
            ..
        } = self.options;
        Ok(Tool {
            name: self.name.clone(),
            direct: direct || !programmatic,
            programmatic,
            defer_loading,
            approval,
            idempotent,
            timeout,
            concurrency,
            draft: self,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Offer {
    AsDeclared,
    Direct,
}

pub(crate) struct Tool {
    pub name: String,
    pub direct: bool,
    pub programmatic: bool,
    pub defer_loading: bool,
    pub approval: bool,
    pub idempotent: bool,
    pub timeout: Option<Duration>,
    pub concurrency: Option<usize>,
    draft: Draft,
}

impl Tool {
    pub fn definition(&self, offer: Offer) -> String {
        let mut entry = json!({"name": self.name, "description": self.description(), "input_schema": self.input_schema()});
        if self.programmatic && offer == Offer::AsDeclared {
            entry["allowed_callers"] =
                ["direct", "code_execution_20260120"][usize::from(!self.direct)..].into();
        }
        entry.to_string()
    }

    pub fn python_signature(&self) -> String {
        format!("async def {}(args: dict) -> str: ...", self.name)
    }

    pub fn description(&self) -> &str {
        &self.draft.docs
    }

    pub fn input_schema(&self) -> &Value {
        &self.draft.schema
    }

    pub fn output_schema(&self) -> Option<&Value> {
        match &self.draft.returns {
            Returns::Json(schema) => schema.as_ref(),
            Returns::Text => None,
        }
    }

    pub fn call(
        &self,
        state: &State,
        arguments: &str,
        context: CallContext,
    ) -> Result<ToolFuture, ArgumentError> {
        (self.draft.handler)(&Decoder, state, arguments, context)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub(crate) fn strict_schema_for<T: schemars::JsonSchema>() -> Result<Value, DefinitionError> {
    Ok(schemars::schema_for!(T).into())
}
