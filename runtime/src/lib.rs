//! Turn Rust functions into tools that Claude calls from Python scripts.

pub mod api;
pub mod run;
pub mod sandbox;
#[cfg(feature = "testing")]
pub mod testing;
pub mod tool;

// Defining tools

// Talking to the API

// Running

// Where scripts run
