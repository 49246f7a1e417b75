//! `#[tool]` and `tools![]` as an application uses them.

mod signatures;
mod support;
