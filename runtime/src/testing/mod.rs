//! Test agents and tools with no key and no network.

mod emulator;
mod rejection;
mod server;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::Client;

pub use self::emulator::{AnsweredCall, Emulator, Fault, Seen, ThreadError, ToolErrors, Turn};

/// Locks in spite of poison: a failed assertion in a test's closure should not hide behind a second panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn client_for(server: &server::Server) -> io::Result<Client> {
    let builder = Client::builder().api_key("test-key").base_url(server.url());
    builder.retry_delay(Duration::from_millis(1)).build().map_err(io::Error::other)
}
