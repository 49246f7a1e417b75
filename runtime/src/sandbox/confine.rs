//! Confinement of a worker by the operating system.

use std::path::PathBuf;

use super::SandboxError;
use super::interpreter::Interpreter;
use super::launcher::Enclosure;

pub(super) fn enclose(
    _: &Interpreter,
    _: &[PathBuf],
    _: Option<u8>,
) -> Result<Box<dyn Enclosure>, SandboxError> {
    Err(SandboxError::Confinement {
        cause: format!("this is {} on {}", std::env::consts::OS, std::env::consts::ARCH),
    })
}
