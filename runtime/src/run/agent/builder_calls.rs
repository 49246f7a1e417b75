//! Setting up an agent: how its calls are run.

use std::sync::Arc;
use std::time::Duration;

use super::AgentBuilder;
use crate::run::dispatch::judge;
use crate::run::{Call, CallResult, Decision};

/// How calls are run.
impl<S: ?Sized, Supply> AgentBuilder<S, Supply> {
    /// Decides on each call of a tool marked `approval`. Without an approver such a call suspends
    /// the run with [`Reason::NeedsApproval`](crate::Reason::NeedsApproval).
    pub fn approver<F>(mut self, approver: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        self.parts.policy.approver = Some(judge(approver));
        self
    }

    /// Adds a hook that sees every call before any approval, and may deny or edit it. It sees the
    /// call again if an approver edits it, and when a suspended run resumes, where it can only deny:
    /// a yes holds for the arguments that were shown.
    pub fn before_call<F>(mut self, hook: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        self.parts.policy.before.push(judge(hook));
        self
    }

    /// Adds a hook that sees the result of every call that was let through, and returns the one to send.
    pub fn after_call<F>(
        mut self,
        hook: impl Fn(Call, CallResult) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = CallResult> + Send + 'static,
    {
        self.parts.policy.after.push(Arc::new(move |call, result| Box::pin(hook(call, result))));
        self
    }

    /// The most calls of one reply or script that run at once. The default is 128.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.parts.policy.concurrency = calls;
        self
    }

    /// The time for all calls of one reply or pause, queueing included. The default is 240 s. A
    /// hosted script gives up at 270 s, so its calls never get more than that default.
    pub fn batch_timeout(mut self, timeout: Duration) -> Self {
        self.parts.policy.batch_timeout = timeout;
        self
    }

    /// A larger result becomes an error result. The default is 8 MiB, or 64 MiB to a local script.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.parts.policy.max_result_bytes = Some(bytes);
        self
    }

    /// Whether `tracing` spans carry arguments and results. The default is false.
    pub fn log_content(mut self, log: bool) -> Self {
        self.parts.policy.log_content = log;
        self
    }
}
