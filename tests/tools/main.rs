//! `#[tool]` and `tools![]` as an application uses them.

mod agent;
mod arguments;
mod corpus;
mod fixtures;
mod notation;
mod outputs;
mod properties;
mod run_time;
mod schemas;
mod signatures;
mod state;
mod strict;
mod support;
