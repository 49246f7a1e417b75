//! The emulator, over raw HTTP and through Anthropic's Python SDK, and the rest of the test kit.

mod faults;
mod harness;
mod history_rules;
mod python_sdk;
mod raw;
mod real_recordings;
mod recordings;
mod scripts;
mod shop;
mod snapshots;
mod streams;
mod threads;
mod tool_rules;
mod turns;
