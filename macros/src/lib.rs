//! The macros of Toolwright. Use them through the `toolwright` crate.
