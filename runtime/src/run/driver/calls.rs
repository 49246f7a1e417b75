//! Answers the calls of a reply, with a checkpoint on each side of every call.

use std::mem;

use serde::Deserialize;
use tokio::time::Instant;

use super::Driver;
use crate::run::call::told;
use crate::run::conversation::{Mark, PendingCall};
use crate::run::dispatch::{Batch, Finished, HOSTED_PATIENCE, Job, Origin, Stage, Ticket};
use crate::run::{Call, Event, Limit, Reason};

/// The calls under way. If the run is dropped, this keeps what they have finished.
struct Round<'r, 'd, 'a> {
    driver: &'r mut Driver<'d, 'a>,
    batch: Batch,
    /// Marked as started, and waiting for the checkpoint.
    cleared: Vec<Ticket>,
    suspended: Vec<(u64, Call)>,
}

impl Driver<'_, '_> {
    pub(super) async fn answer_calls(&mut self) -> Result<(), Reason> {
        let max_pauses = self.setup.limits.pauses;
        if self.observer.summary.pauses > max_pauses.into() {
            return Err(Reason::Limit(Limit::Pauses(max_pauses)));
        }
        let open = self.conversation.open_calls().map(|(index, pending)| (index, pending.clone()));
        let (scripts, calls): (Vec<_>, Vec<_>) =
            open.partition(|(_, pending)| self.setup.offering.is_local_script(&pending.call));

        let batch = Batch::new(&self.setup.dispatcher);
        let mut round = Round { driver: self, batch, cleared: Vec::new(), suspended: Vec::new() };
        calls.into_iter().for_each(|(index, pending)| round.submit(index, pending));
        let suspended = round.run().await?;

        // They share one worker, so they take turns.
        #[cfg(feature = "local")]
        for (index, pending) in scripts {
            self.answer_script(index, pending).await?;
        }
        #[cfg(not(feature = "local"))]
        drop(scripts);
        if suspended.is_empty() {
            return Ok(());
        }
        // A listener may act on the event at once, from another process.
        self.save().await?;
        self.observer.emit(|| Event::NeedsApproval { calls: suspended.clone() });
        Err(Reason::NeedsApproval(suspended))
    }

    /// A name that was never offered is the model's slip, and gets an error result instead.
    pub(super) fn check_pending_tools_exist(&self) -> Result<(), Reason> {
        #[derive(Deserialize)]
        struct Offered {
            name: Option<String>,
        }
        let offering = &self.setup.offering;
        let is_unknown = |call: &&Call| {
            offering.toolbox.get(call.name()).is_none() && !offering.is_local_script(call)
        };
        let mut unknown = self.conversation.pending_calls().filter(is_unknown).peekable();
        let sent = &self.conversation.definitions.tools;
        if unknown.peek().is_none() || *sent == self.setup.template.definitions.tools {
            return Ok(());
        }
        let offered: Vec<Offered> = serde_json::from_slice(sent).unwrap_or_default();
        let missing = unknown
            .find(|call| offered.iter().any(|tool| tool.name.as_deref() == Some(call.name())));
        missing.map_or(Ok(()), |call| Err(Reason::MissingTool(call.name().to_owned())))
    }
}

impl Round<'_, '_, '_> {
    fn submit(&mut self, index: usize, pending: PendingCall) {
        let PendingCall { call, shown, approved, edited, started, .. } = pending;
        let dispatcher = &self.driver.setup.dispatcher;
        let mut job = Job {
            shown,
            approved,
            edited,
            ..Job::new(index as u64, call, Origin::Direct, dispatcher.deadline())
        };
        if !job.call.is_direct() {
            // The script has been waiting since the reply, perhaps for another process.
            let waited =
                self.driver.conversation.state.replied_at.and_then(|time| time.elapsed().ok());
            let patience = dispatcher.policy.batch_timeout.min(HOSTED_PATIENCE);
            job.deadline = Instant::now() + patience.saturating_sub(waited.unwrap_or_default());
            job.origin = Origin::HostedScript;
        }
        let may_repeat =
            || dispatcher.toolbox.get(job.call.name()).is_some_and(|entry| entry.tool.idempotent);
        if started && !(may_repeat() && Instant::now() < job.deadline) {
            self.record(job.refused(told::interrupted()));
        } else {
            self.batch.submit(job);
        }
    }

    /// Returns the calls that wait for approval.
    async fn run(mut self) -> Result<Vec<Call>, Reason> {
        while let Some(stage) = self.batch.next().await {
            self.note(stage);
            while let Some(stage) = self.batch.try_next() {
                self.note(stage);
            }
            if let Err(reason) = self.driver.save().await {
                self.withdraw();
                while let Some(finished) = self.batch.next_to_finish().await {
                    self.record(finished);
                }
                return Err(reason);
            }
            self.batch.start(mem::take(&mut self.cleared), &mut self.driver.observer);
        }
        self.suspended.sort_by_key(|&(key, _)| key);
        Ok(self.suspended.drain(..).map(|(_, call)| call).collect())
    }

    fn note(&mut self, stage: Stage) {
        match stage {
            Stage::Cleared(ticket) => {
                self.driver.change().mark(Mark::Started { call: ticket.job.key as usize });
                self.cleared.push(ticket);
            }
            Stage::Suspended(Job { key, call, .. }) => {
                self.driver.change().mark(Mark::Suspended {
                    call: key as usize,
                    arguments: call.arguments.to_string(),
                });
                self.suspended.push((key, call));
            }
            Stage::Finished(finished) => self.record(finished),
        }
    }

    fn record(&mut self, mut finished: Finished) {
        if let Some(failure) = self.driver.change().record(finished.key as usize, &finished.result)
        {
            finished.result = Err(failure);
        }
        // A listener that has panicked would do so again, and abort the process.
        if !std::thread::panicking() {
            self.driver.observer.call_finished(&finished);
        }
    }

    fn withdraw(&mut self) {
        for ticket in mem::take(&mut self.cleared) {
            self.driver.change().mark(Mark::Withdrawn { call: ticket.job.key as usize });
        }
    }
}

impl Drop for Round<'_, '_, '_> {
    fn drop(&mut self) {
        self.withdraw();
        while let Some(stage) = self.batch.try_next() {
            if let Stage::Finished(finished) = stage {
                self.record(finished);
            }
        }
    }
}
