//! The tool module.
