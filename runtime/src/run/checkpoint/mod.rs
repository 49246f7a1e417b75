//! Storing a conversation while it runs.

mod file;
mod journal;

pub use self::file::{CheckpointError, FileStore};
use super::{BoxError, BoxFuture, Conversation};

/// Stores a conversation at each step of a [`Run`](crate::Run), so that it survives a crash.
///
/// `save` is awaited before every request, before any call starts, after calls end, and when the
/// run ends. Steps that fall together share one `save`. If it fails, no further call starts.
///
/// ```
/// use toolwright::{Checkpoint, Conversation};
///
/// struct Row(String);
///
/// impl Checkpoint for Row {
///     async fn save(&mut self, conversation: &Conversation) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
///         self.0 = serde_json::to_string(conversation)?; // or an UPDATE of your database
///         Ok(())
///     }
/// }
/// ```
pub trait Checkpoint: Send {
    /// Returns once `conversation` would survive a crash.
    fn save(
        &mut self,
        conversation: &Conversation,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

impl<C: Checkpoint> Checkpoint for &mut C {
    fn save(
        &mut self,
        conversation: &Conversation,
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        C::save(self, conversation)
    }
}

pub(super) trait DynCheckpoint: Send {
    fn save_boxed<'a>(
        &'a mut self,
        conversation: &'a Conversation,
    ) -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<C: Checkpoint> DynCheckpoint for C {
    fn save_boxed<'a>(
        &'a mut self,
        conversation: &'a Conversation,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(self.save(conversation))
    }
}
