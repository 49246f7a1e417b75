//! Turn Rust functions into tools that Claude calls from Python scripts.

pub mod api;
pub mod run;
pub mod sandbox;
#[cfg(feature = "testing")]
pub mod testing;
mod tool;

// Defining tools
pub use tool::{
    ArgumentError, CallContext, Caller, Content, DefinitionError, Document, Failure, Image,
    NoState, Output, Provides, RuntimeTool, Tools,
};
pub use {schemars, serde, serde_json};

// Talking to the API

// Running

// Where scripts run
