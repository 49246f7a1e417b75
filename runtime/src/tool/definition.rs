//! A checked tool, which the loop offers and calls.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::arguments::Decoder;
use super::schema::{self, Complexity};
use super::{ArgumentError, CallContext, Failure, Output, State, notation};

/// The work of one call.
pub type ToolFuture = Pin<Box<dyn Future<Output = Result<Output, Failure>> + Send>>;

pub(super) type Handler = Arc<
    dyn Fn(&Decoder, &State, &str, CallContext) -> Result<ToolFuture, ArgumentError> + Send + Sync,
>;

/// Ends the description of a tool that can fail.
pub(super) const FAILURE_FORMAT: &str = "A failure gives text that starts with \"Error: \".";

/// To whom a definition offers its tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Offer {
    /// To the callers that it declared.
    AsDeclared,
    /// To the model itself, whatever it declared.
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
    pub(super) description: String,
    pub(super) input_schema: Value,
    pub(super) output_schema: Option<Value>,
    pub(super) examples: Vec<Value>,
    /// For a strict tool, what it takes from the request's allowance.
    pub(super) strict: Option<Complexity>,
    pub(super) decoder: Decoder,
    pub(super) handler: Handler,
}

impl Tool {
    /// The entry of the API's `tools` array, with the same bytes in every process.
    pub fn definition(&self, offer: Offer) -> String {
        let mut json = format!(
            r#"{{"name":"{}","description":{},"input_schema":{}"#,
            self.name,
            Value::from(self.description()),
            schema::canonical(self.input_schema())
        );
        if self.programmatic && offer == Offer::AsDeclared {
            let direct = if self.direct { r#""direct","# } else { "" };
            json += &format!(r#","allowed_callers":[{direct}"code_execution_20260120"]"#);
        }
        if self.strict.is_some() {
            json += r#","strict":true"#;
        }
        if self.defer_loading {
            json += r#","defer_loading":true"#;
        }
        if !self.examples.is_empty() {
            json += &format!(
                r#","input_examples":{}"#,
                schema::canonical(&self.examples.clone().into())
            );
        }
        json + "}"
    }

    /// A Python stub whose docstring has the description, the output format and the type of each argument.
    #[cfg_attr(not(feature = "local"), allow(dead_code))]
    pub fn python_signature(&self) -> String {
        // In the local sandbox a failure raises.
        let description = self.description.trim_end_matches(FAILURE_FORMAT).trim_end();
        let mut docs = format!("{description}\n\nargs: {}", notation::of_input(&self.input_schema));
        for example in &self.examples {
            docs += &format!("\nExample: {}", schema::canonical(example));
        }
        let docs = docs.replace('\\', r"\\").replace(r#"""""#, r#"\"\"\""#).replace('\n', "\n    ");
        format!(
            "async def {}(args: dict) -> str:\n    \"\"\"{}\n    \"\"\"",
            self.name,
            docs.replace("\n    \n", "\n\n")
        )
    }

    /// What the tool does, and the format of what it returns.
    pub fn description(&self) -> &str {
        &self.description
    }

    pub fn input_schema(&self) -> &Value {
        &self.input_schema
    }

    /// The schema of the result, if it is JSON of a known shape.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub fn output_schema(&self) -> Option<&Value> {
        self.output_schema.as_ref()
    }

    /// Decodes the arguments now. The tool's body starts when the future is first polled.
    pub fn call(
        &self,
        state: &State,
        arguments: &str,
        context: CallContext,
    ) -> Result<ToolFuture, ArgumentError> {
        (self.handler)(&self.decoder, state, arguments, context)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{RuntimeTool, Tools};

    #[test]
    fn the_python_stub_types_each_argument_and_keeps_the_description_inside_its_docstring() {
        let count = json!({"type": "integer", "description": "How\nmany.", "minimum": 1});
        let schema = json!({"properties": {"count": count, "tag": {"type": "string"}}, "required": ["count"]});
        let tool = RuntimeTool::new("take", r#"Ends """ or \."#, schema, |_, _| async { Ok("") });
        let tools: Tools = Tools::new().with_tool(tool.output("CSV").example(json!({"count": 1})));
        let expected = r#"async def take(args: dict) -> str:
    """Ends \"\"\" or \\.

    Returns: CSV

    args: {
      count: int,  # How many. minimum=1
      tag?: str,
    }
    Example: {"count":1}
    """"#;
        assert_eq!(tools.render().unwrap()[0].python_signature(), expected);
    }
}
