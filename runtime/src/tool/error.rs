//! What can go wrong with a tool: its definition, its arguments, its work.

use std::error::Error;
use std::{fmt, iter};

/// A tool or a set of tools that the API would refuse, found before any request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefinitionError {
    tool: Option<String>,
    problem: String,
}

impl DefinitionError {
    pub(crate) fn new(tool: Option<&str>, problem: impl Into<String>) -> Self {
        Self { tool: tool.map(Into::into), problem: problem.into() }
    }

    /// The tool at fault, unless the fault lies with the set as a whole.
    pub fn tool(&self) -> Option<&str> {
        self.tool.as_deref()
    }
}

impl fmt::Display for DefinitionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(tool) = &self.tool {
            write!(f, "tool `{tool}`: ")?;
        }
        f.write_str(&self.problem)
    }
}

impl Error for DefinitionError {}

/// Arguments that do not fit a tool. The model reads the message, and can try again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgumentError(pub(super) String);

impl fmt::Display for ArgumentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for ArgumentError {}

/// A tool's own failure: a message for the model, and causes for the log.
///
/// Like `anyhow::Error` it converts from any error, so `?` works, and so it cannot be an [`Error`] itself.
///
/// ```
/// fn parse(text: &str) -> Result<u32, toolwright::Failure> {
///     Ok(text.parse()?)
/// }
/// assert_eq!(parse("x").unwrap_err().message(), "invalid digit found in string");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    message: String,
    causes: Vec<String>,
}

impl Failure {
    /// A failure with this message and no causes.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), causes: Vec::new() }
    }

    /// The error's own message, which the model reads.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The error's sources, outermost first. They can hold queries and secrets, so they are never sent.
    pub fn causes(&self) -> &[String] {
        &self.causes
    }

    fn from_chain(error: &dyn Error) -> Self {
        let causes = iter::successors(error.source(), |&cause| cause.source())
            .map(ToString::to_string)
            .collect();
        Self { message: error.to_string(), causes }
    }
}

impl<'a, E: Into<Box<dyn Error + Send + Sync + 'a>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::from_chain(&*error.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
