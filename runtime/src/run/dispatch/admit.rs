//! Everything before a call starts. Nothing here has a side effect to protect.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::{Dispatcher, Entry, Job, Judge, Origin, Stage, Ticket, isolated};
use crate::api::INVALID_JSON;
use crate::run::Decision;
use crate::run::call::told;
use crate::tool::Failure;

impl Dispatcher {
    pub(super) async fn admit(
        self: Arc<Self>,
        mut job: Job,
        batch_slots: Option<Arc<Semaphore>>,
    ) -> Stage {
        let name = job.call.name.clone();
        let cleared = isolated(&name, self.clear(&mut job)).await;
        let entry =
            match cleared.unwrap_or_else(|| Err(told::not_run("an internal error occurred."))) {
                Ok(Some(entry)) => entry,
                Ok(None) => return Stage::Suspended(job),
                Err(failure) => return Stage::Finished(job.refused(failure)),
            };
        // The tool's slot comes first, so that its queue does not hold up the batch's other tools.
        let queue = async { [acquire(entry.slots.clone()).await, acquire(batch_slots).await] };
        match timeout_at(job.deadline, queue).await {
            Ok(slots) => Stage::Cleared(Ticket { job, tool: entry.tool.clone(), slots }),
            Err(_) => Stage::Finished(
                job.refused(told::not_run("time ran out while it waited for other calls.")),
            ),
        }
    }

    /// Gives `None` for a call that must wait for a decision from outside the run.
    async fn clear(&self, job: &mut Job) -> Result<Option<&Entry>, Failure> {
        let entry = self.toolbox.find_for(&job.call)?;
        in_time(job)?;
        if job.call.arguments.strip_prefix("{\"").is_some_and(|rest| rest.starts_with(INVALID_JSON))
        {
            return Err(told::not_run("its arguments are not valid JSON."));
        }
        self.consult_hooks(job).await?;
        if !entry.tool.approval || job.approved {
            return Ok(Some(entry));
        }
        // Nobody is asked about a call that cannot run.
        let context = job.context(job.deadline, None);
        drop(entry.tool.call(&self.state, &job.call.arguments, context).map_err(Failure::new)?);
        let Some(approver) = &self.policy.approver else { return Ok(None) };
        let deadline = (job.origin == Origin::HostedScript).then_some(job.deadline);
        if consult(approver, job, deadline).await? {
            job.edited = true;
            job.deadline = deadline.unwrap_or_else(|| self.deadline());
            self.consult_hooks(job).await?;
        }
        job.deadline = deadline.unwrap_or_else(|| self.deadline());
        Ok(Some(entry))
    }

    async fn consult_hooks(&self, job: &mut Job) -> Result<(), Failure> {
        let settled = (job.shown && !job.edited).then(|| job.call.arguments.clone());
        for hook in &self.policy.before {
            consult(hook, job, Some(job.deadline)).await?;
            if let Some(arguments) = &settled {
                job.call.arguments = arguments.clone();
            }
        }
        Ok(())
    }
}

/// Says whether the arguments were edited.
async fn consult(judge: &Judge, job: &mut Job, deadline: Option<Instant>) -> Result<bool, Failure> {
    let decision = judge(job.call.clone());
    let decision = match deadline {
        Some(deadline) => timeout_at(deadline, decision)
            .await
            .map_err(|_| told::not_run("no decision on it came in time."))?,
        None => decision.await,
    };
    match decision {
        Decision::Allow => Ok(false),
        Decision::Deny(reason) => Err(told::denied(&reason)),
        Decision::Edit(arguments) => {
            job.call.arguments = arguments.to_string().into();
            Ok(true)
        }
    }
}

/// A script that has given up will make the call again, so running it now would repeat it.
pub(super) fn in_time(job: &Job) -> Result<(), Failure> {
    if Instant::now() < job.deadline {
        Ok(())
    } else {
        Err(told::not_run("its caller had stopped waiting for it."))
    }
}

async fn acquire(slots: Option<Arc<Semaphore>>) -> Option<tokio::sync::OwnedSemaphorePermit> {
    slots?.acquire_owned().await.ok()
}
