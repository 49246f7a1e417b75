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

crate::message_error::message_error!(TestError);
