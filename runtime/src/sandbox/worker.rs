//! One Python process that runs scripts in turn and keeps their variables.

use std::future::poll_fn;
use std::task::Poll;

use tokio::sync::oneshot;

use super::clock::Clock;
use super::limits::{Breach, Limits};
use super::link::Link;
use super::process::{Ending, Pipes, Process};
use super::script::{Progress, Script, ScriptOutput};
use super::wire::{self, ScriptCall};

/// What a script does next.
#[derive(Debug)]
pub(crate) enum Step {
    /// All its new calls, once it can make no more progress: one step for a `gather`.
    Calls(Vec<ScriptCall>),
    Done(ScriptOutput),
}

/// Killed when dropped.
pub(crate) struct Worker {
    limits: Limits,
    process: Process,
    link: Option<Link>,
    phase: Phase,
    /// The start-up code has run to its end.
    has_booted: bool,
    /// The frame of a script that has not been sent yet.
    queued: Vec<u8>,
    script: Script,
    clock: Clock,
}

enum Phase {
    Spawning(oneshot::Receiver<Pipes>),
    /// The start-up code is running, as a script of its own.
    Booting,
    Idle,
    Running,
    /// The script is done, and what it left behind is being checked against the limits.
    Settling {
        return_code: i32,
        passed: oneshot::Receiver<()>,
    },
    /// The process is on its way out, and will say why unless the cause is known.
    Ending(Option<Breach>),
    Ended(Breach),
}

impl Worker {
    pub(super) fn new(process: Process, pipes: oneshot::Receiver<Pipes>, limits: Limits) -> Self {
        Self {
            limits,
            process,
            link: None,
            phase: Phase::Spawning(pipes),
            has_booted: false,
            queued: Vec::new(),
            script: Script::new(limits),
            clock: Clock::new(limits.startup_time()),
        }
    }

    /// Queues a script, in which `tools` are async functions.
    pub fn run(&mut self, code: &str, tools: &[&str]) {
        if !self.queued.is_empty() || matches!(self.phase, Phase::Running | Phase::Settling { .. })
        {
            self.script = Script::new(self.limits);
            self.end(Some(Breach::Abandoned));
        }
        wire::encode_script(&mut self.queued, code, tools);
    }

    /// Queues the result of a call. An error raises `ToolError`. A stale id is ignored.
    pub fn answer(&mut self, call: u64, result: Result<&str, &str>) {
        if let (Phase::Running, Some(link)) = (&self.phase, &mut self.link)
            && self.script.settle(call)
        {
            wire::encode_answer(link.outbox(), call, result);
            // Results that the script has not read yet are held in our memory, not in its own.
            if link.unsent_bytes() as u64 > self.limits.memory {
                self.end(Some(Breach::Memory(self.limits.memory)));
            }
        }
    }

    /// False after a breach or a crash.
    pub fn is_alive(&self) -> bool {
        !matches!(self.phase, Phase::Ending(_) | Phase::Ended(_)) && !self.process.has_ended()
    }

    /// Sends what is queued and waits for the script's next step. Cancel safe.
    pub async fn next(&mut self) -> Step {
        loop {
            if let Some(step) = self.advance().await {
                return step;
            }
        }
    }

    async fn advance(&mut self) -> Option<Step> {
        match &mut self.phase {
            Phase::Spawning(pipes) => match tokio::time::timeout(self.clock.limit, pipes).await {
                Ok(Ok(pipes)) => match Link::new(pipes) {
                    Ok(link) => (self.link, self.phase) = (Some(link), Phase::Booting),
                    Err(error) => self.end(Some(Breach::Lost(error.to_string()))),
                },
                Ok(Err(_)) => self.end(None),
                Err(_) => self.end(Some(Breach::Startup)),
            },
            Phase::Booting => match self.exchange().await {
                Ok(Some(Progress::Done(0))) => {
                    (self.script, self.phase) = (Script::new(self.limits), Phase::Idle);
                    self.has_booted = true;
                }
                Ok(None) => self.end(None),
                Ok(Some(_)) => self.end(Some(Breach::Startup)),
                Err(breach) => {
                    self.script.add_stderr(&breach.to_string());
                    self.end(Some(Breach::Startup));
                }
            },
            Phase::Idle => match &mut self.link {
                Some(link) if !self.queued.is_empty() => {
                    link.outbox().append(&mut self.queued);
                    self.process.resume();
                    (self.clock, self.phase) = (Clock::new(self.limits.time), Phase::Running);
                }
                _ => return Some(Step::Done(self.script.finish(0, None))),
            },
            Phase::Running => match self.exchange().await {
                Ok(Some(Progress::Calls(calls))) => return Some(Step::Calls(calls)),
                Ok(Some(Progress::Done(return_code))) => {
                    self.phase = Phase::Settling { return_code, passed: self.process.rest() };
                }
                Ok(None) => self.end(None),
                Err(breach) => self.end(Some(breach)),
            },
            Phase::Settling { return_code, passed } => match passed.await {
                Ok(()) => {
                    let output = self.script.finish(*return_code, None);
                    self.phase = Phase::Idle;
                    return Some(Step::Done(output));
                }
                Err(_) => self.end(None),
            },
            Phase::Ending(known) => {
                let Ending { mut cause, stderr } = self.process.ending().await;
                if let Breach::Exited { has_booted, .. } = &mut cause {
                    *has_booted = self.has_booted;
                }
                if !self.has_booted {
                    self.script.forget_stdout();
                }
                if known.is_none() {
                    self.script.add_stderr(&stderr);
                }
                // A Python that outlives its launcher exits when its stdin closes.
                self.link = None;
                self.phase = Phase::Ended(known.take().unwrap_or(cause));
            }
            Phase::Ended(breach) => {
                let code =
                    if let Breach::Exited { status, .. } = breach { status.code() } else { None };
                self.queued.clear();
                return Some(Step::Done(self.script.finish(code.unwrap_or(1), Some(breach))));
            }
        }
        None
    }

    async fn exchange(&mut self) -> Result<Option<Progress>, Breach> {
        let Some(link) = &mut self.link else { return Ok(None) };
        let progress = poll_fn(|cx| {
            // The clock goes first, so that a chatty script cannot keep it from being read.
            if !self.script.waits_for_tools() && self.clock.poll_spent(cx).is_ready() {
                return Poll::Ready(Err(Breach::Time(self.clock.limit)));
            }
            link.poll(cx, &mut self.script)
        })
        .await;
        self.clock.stop();
        progress
    }

    fn end(&mut self, known: Option<Breach>) {
        if !matches!(self.phase, Phase::Ending(_) | Phase::Ended(_)) {
            self.process.stop(known.is_none());
            self.phase = Phase::Ending(known);
        }
    }
}
