//! The emulator, over raw HTTP and through Anthropic's Python SDK, and the rest of the test kit.

mod faults;
mod history_rules;
mod python_sdk;
mod raw;
mod scripts;
mod streams;
mod threads;
mod tool_rules;
mod turns;
