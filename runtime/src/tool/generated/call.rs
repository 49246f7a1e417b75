//! What a running tool takes its `#[state]` and `#[context]` parameters from.

use std::panic::resume_unwind;

use crate::tool::{CallContext, Failure, Output, Provides, State, ToolFuture};

/// It lives as long as the tool's body runs, and with it the permits in the context.
pub struct Call {
    pub(super) state: State,
    pub(super) context: CallContext,
}

type Body = dyn FnOnce(&Call) -> Result<Output, Failure> + Send;

impl Call {
    pub fn state<S: StateFor<Part> + ?Sized, Part: ?Sized>(&self) -> &Part {
        S::lend(self)
    }

    pub fn context<'a, C: ContextParameter<'a>>(&'a self) -> C {
        C::from_context(&self.context)
    }

    /// Runs a plain function where it cannot stall other tasks.
    pub fn on_blocking_thread(self, body: Box<Body>) -> ToolFuture {
        Box::pin(async move {
            match tokio::task::spawn_blocking(move || body(&self))
                .await
                .map_err(|error| error.try_into_panic())
            {
                Ok(result) => result,
                Err(Ok(panic)) => resume_unwind(panic),
                Err(Err(_)) => Err(Failure::new("the application is shutting down")),
            }
        })
    }
}

#[diagnostic::on_unimplemented(
    message = "this tool needs the state `{Part}`, and its set has `{Self}`",
    label = "needs `{Part}`",
    note = "declare the set as `Tools<{Part}>`, or give its state an `impl toolwright::Provides<{Part}>`"
)]
pub trait StateFor<Part: ?Sized> {
    fn lend(call: &Call) -> &Part;
}

#[diagnostic::do_not_recommend]
impl<S: Provides<Part> + 'static, Part: ?Sized> StateFor<Part> for S {
    fn lend(call: &Call) -> &Part {
        call.state.downcast_ref::<S>().expect("a `Tools<S>` is only ever given an `S`").provide()
    }
}

#[diagnostic::on_unimplemented(
    message = "the state `{Self}` cannot be shared between threads",
    label = "its state must be `Sync`",
    note = "calls run at the same time: use `Mutex` for `RefCell`, `Arc` for `Rc`, and give a trait the bound `Sync`"
)]
pub trait SharedState: Sync {}

#[diagnostic::do_not_recommend]
impl<Part: Sync + ?Sized> SharedState for Part {}

#[diagnostic::on_unimplemented(
    message = "a `#[context]` parameter cannot be a `{Self}`",
    label = "write `&toolwright::CallContext`",
    note = "for the application's own data, use `#[state]`"
)]
pub trait ContextParameter<'a> {
    fn from_context(context: &'a CallContext) -> Self;
}

#[diagnostic::do_not_recommend]
impl<'a> ContextParameter<'a> for &'a CallContext {
    fn from_context(context: &'a CallContext) -> Self {
        context
    }
}

#[diagnostic::do_not_recommend]
impl ContextParameter<'_> for CallContext {
    fn from_context(context: &CallContext) -> Self {
        context.clone()
    }
}
