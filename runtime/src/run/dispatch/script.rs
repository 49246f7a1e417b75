//! Serves the calls of a script that runs in a worker.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use super::{Batch, Dispatcher, Finished, Job, Origin, Stage};
use crate::run::call::told;
use crate::run::observer::Observer;
use crate::run::{Call, Event};
use crate::sandbox::{ScriptCall, ScriptOutput, Step, Worker};
use crate::tool::{Caller, Output};

pub(crate) enum ScriptEnd {
    Done(ScriptOutput),
    /// The script was left in the middle, so the worker is of no further use.
    OutOfPauses,
}

/// Runs `code` to its end, or until the run has made `max_pauses` pauses.
pub(crate) async fn run_script(
    worker: &mut Worker,
    dispatcher: &Arc<Dispatcher>,
    (id, code): (&Arc<str>, &str),
    max_pauses: u64,
    observer: &mut Observer<'_>,
) -> ScriptEnd {
    observer.emit(|| Event::ScriptStarted { id: id.to_string(), code: code.to_owned() });
    let names: Vec<_> = dispatcher
        .toolbox
        .tools()
        .filter(|tool| tool.programmatic)
        .map(|tool| tool.name.as_str())
        .collect();
    worker.run(code, &names);
    let mut batch = Batch::new(dispatcher);
    let mut edits = String::new();
    let mut end = loop {
        match next_news(worker, &mut batch).await {
            News::Script(Step::Done(output)) => break ScriptEnd::Done(output),
            News::Script(Step::Calls(_)) if observer.summary.pauses >= max_pauses => {
                break ScriptEnd::OutOfPauses;
            }
            News::Script(Step::Calls(calls)) => {
                observer.summary.pauses += 1;
                let deadline = dispatcher.deadline();
                for ScriptCall { id: key, name, input } in calls {
                    let caller = Caller::Script { id: id.clone() };
                    let call = Call {
                        id: format!("{id}_{key}").into(),
                        name: name.into(),
                        arguments: input.get().into(),
                        caller,
                    };
                    batch.submit(Job::new(key, call, Origin::LocalScript, deadline));
                }
            }
            News::Call(stage) => {
                if let Stage::Finished(Finished { call, edited: true, .. }) = &stage {
                    edits += &format!(
                        "Note: the approver changed a call of `{}` to {}\n",
                        call.name, call.arguments
                    );
                }
                serve(stage, worker, &mut batch, observer);
            }
        }
    };
    // The script reports what it asked for, so the model has to hear what was done.
    if let ScriptEnd::Done(output) = &mut end {
        output.stderr += &edits;
    }
    while let Some(finished) = batch.next_to_finish().await {
        observer.call_finished(&finished);
    }
    observer.emit(|| {
        let (stdout, stderr, return_code) = match &end {
            ScriptEnd::Done(output) => (
                output.stdout.clone(),
                output.stderr.clone() + output.breach.as_deref().unwrap_or_default(),
                output.return_code,
            ),
            ScriptEnd::OutOfPauses => {
                (String::new(), "The run reached `max_pauses`.".to_owned(), 1)
            }
        };
        Event::ScriptFinished { id: id.to_string(), stdout, stderr, return_code }
    });
    end
}

enum News {
    Script(Step),
    Call(Stage),
}

/// Calls come first, so that all answers that are ready reach the worker in one write.
async fn next_news(worker: &mut Worker, batch: &mut Batch) -> News {
    let mut step = pin!(worker.next());
    std::future::poll_fn(|context| match batch.poll_next(context) {
        Poll::Ready(Some(stage)) => Poll::Ready(News::Call(stage)),
        _ => step.as_mut().poll(context).map(News::Script),
    })
    .await
}

fn serve(stage: Stage, worker: &mut Worker, batch: &mut Batch, observer: &mut Observer) {
    let finished = match stage {
        Stage::Cleared(ticket) => return batch.start(vec![ticket], observer),
        Stage::Suspended(job) => {
            tracing::warn!(
                tool = job.call.name(),
                "a local script cannot be suspended for approval: give the agent an approver"
            );
            job.refused(told::not_run("it needs approval, and a script cannot wait for that here."))
        }
        Stage::Finished(finished) => finished,
    };
    observer.call_finished(&finished);
    let answer = match &finished.result {
        Ok(Output::Text(text)) => Ok(text.as_str()),
        // `readable_by` has turned blocks into text or a failure.
        Ok(Output::Blocks(_)) => Err("A script can only be given text."),
        Err(failure) => Err(failure.message()),
    };
    worker.answer(finished.key, answer);
}
