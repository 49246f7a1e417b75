//! The one error of the test kit.

use std::fmt;

/// Why a part of the test kit failed. `Debug` gives the plain message too, so that it reads well
/// from `?` or `unwrap`.
#[derive(Clone, PartialEq, Eq)]
pub struct TestError(String);

impl TestError {
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for TestError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl fmt::Debug for TestError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for TestError {}
