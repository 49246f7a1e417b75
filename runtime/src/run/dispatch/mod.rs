//! The one path that every call takes, whoever makes it:
//!
//! caller check → `before_call` → approval → free slots ┃ decoding → the tool → `after_call` → size check
//!
//! The bar is where a run saves its checkpoint.

mod admit;
mod batch;
mod execute;
#[cfg(any(feature = "local", feature = "testing"))]
mod script;
mod toolbox;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

pub(crate) use self::batch::Batch;
pub(crate) use self::execute::{readable_by, result_bytes};
#[cfg(any(feature = "local", feature = "testing"))]
pub(crate) use self::script::{ScriptEnd, run_script};
pub(crate) use self::toolbox::{Entry, Toolbox};
use super::{BoxFuture, Call, CallResult, Decision};
use crate::tool::{CallContext, State, Tool};

/// A hosted script gives up after 270 s, whatever our settings.
pub(crate) const HOSTED_PATIENCE: Duration = Duration::from_secs(240);

pub(crate) type Judge = Arc<dyn Fn(Call) -> BoxFuture<'static, Decision> + Send + Sync>;
pub(crate) type Reviser =
    Arc<dyn Fn(Call, CallResult) -> BoxFuture<'static, CallResult> + Send + Sync>;

pub(crate) struct Dispatcher {
    pub toolbox: Arc<Toolbox>,
    pub state: State,
    pub policy: Policy,
}

/// The application's rules for calls.
#[derive(Clone)]
pub(crate) struct Policy {
    pub approver: Option<Judge>,
    pub before: Vec<Judge>,
    pub after: Vec<Reviser>,
    pub concurrency: usize,
    pub batch_timeout: Duration,
    pub max_result_bytes: Option<usize>,
    pub log_content: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            approver: None,
            before: Vec::new(),
            after: Vec::new(),
            concurrency: 128,
            batch_timeout: HOSTED_PATIENCE,
            max_result_bytes: None,
            log_content: false,
        }
    }
}

/// A call on its way through.
pub(crate) struct Job {
    /// The submitter's own handle for it.
    pub key: u64,
    pub call: Call,
    pub origin: Origin,
    pub deadline: Instant,
    /// A person has been shown these arguments, so hooks may no longer change them.
    pub shown: bool,
    pub approved: bool,
    pub edited: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Direct,
    /// It stops waiting at the deadline, however long an approver takes.
    HostedScript,
    /// Its results never enter a request, so they may be larger.
    LocalScript,
}

/// A job that may start, with the slots that it holds.
pub(crate) struct Ticket {
    pub job: Job,
    tool: Arc<Tool>,
    slots: Slots,
}

/// One of the tool's, and one of the batch's.
type Slots = [Option<OwnedSemaphorePermit>; 2];

pub(crate) struct Finished {
    pub key: u64,
    pub call: Call,
    pub result: CallResult,
    /// `None` if it was refused before it started.
    pub elapsed: Option<Duration>,
    /// An approver changed its arguments.
    #[cfg_attr(not(any(feature = "local", feature = "testing")), expect(dead_code))]
    pub edited: bool,
}

/// How far a job has come.
pub(crate) enum Stage {
    Cleared(Ticket),
    /// It needs approval, and there is no approver.
    Suspended(Job),
    Finished(Finished),
}

impl Job {
    pub fn new(key: u64, call: Call, origin: Origin, deadline: Instant) -> Self {
        Self { key, call, origin, deadline, shown: false, approved: false, edited: false }
    }

    /// A plain function cannot be cancelled, so any slots go with its context.
    fn context(&self, deadline: Instant, slots: Option<Slots>) -> CallContext {
        let hold = slots.map(|slots| Arc::new(slots) as _);
        CallContext::new(self.call.id.clone(), self.call.caller.clone(), deadline.into_std(), hold)
    }

    pub fn refused(self, failure: crate::tool::Failure) -> Finished {
        Finished {
            key: self.key,
            call: self.call,
            result: Err(failure),
            elapsed: None,
            edited: false,
        }
    }
}

impl Dispatcher {
    /// The deadline for calls that arrive now.
    pub fn deadline(&self) -> Instant {
        after(self.policy.batch_timeout)
    }

    /// Takes one call all the way, for those who have no batch, checkpoint or listener.
    /// `slots` caps the calls that run at once, as a batch does.
    #[cfg(any(feature = "mcp", feature = "testing"))]
    pub async fn call(
        self: Arc<Self>,
        call: Call,
        slots: Option<Arc<tokio::sync::Semaphore>>,
    ) -> CallResult {
        let job = Job::new(0, call, Origin::Direct, self.deadline());
        match self.clone().admit(job, slots).await {
            Stage::Cleared(ticket) => self.execute(ticket).await.result,
            Stage::Suspended(_) => {
                Err(super::call::told::not_run("it needs approval, and there is no approver."))
            }
            Stage::Finished(finished) => finished.result,
        }
    }
}

/// `Duration::MAX` is a natural way to say "no limit", and would overflow.
fn after(duration: Duration) -> Instant {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    Instant::now() + duration.min(TEN_YEARS)
}

/// Runs users' code, and gives `None` if it panics. The panic's text is logged, never sent: it can
/// hold secrets.
async fn isolated<T>(name: &str, work: impl Future<Output = T>) -> Option<T> {
    // The block drops `work` as it ends, so a destructor's panic is caught too.
    #[expect(clippy::redundant_async_block)]
    let mut work = pin!(async { work.await });
    std::future::poll_fn(|context| {
        match catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context))) {
            Ok(poll) => poll.map(Some),
            Err(panic) => {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or_else(|| panic.downcast_ref::<&str>().copied());
                tracing::error!(tool = name, panic = text, "a call panicked");
                Poll::Ready(None)
            }
        }
    })
    .await
}

pub(crate) fn judge<F>(decide: impl Fn(Call) -> F + Send + Sync + 'static) -> Judge
where
    F: Future<Output = Decision> + Send + 'static,
{
    Arc::new(move |call| Box::pin(decide(call)))
}
