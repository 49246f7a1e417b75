//! Takes a user's chat one step further. Knows no HTTP.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use toolwright::{AgentBuilder, Decision, Event, Reason, UsageError};

use crate::db::{ChatRow, Db};
use crate::shop::{Session, TOOLS};

pub enum Step {
    Ask(String),
    Decide(String, Decision),
    Resume,
}

/// Why a step did not start.
pub enum Refusal {
    Busy,
    NotPossible(UsageError),
    Broken(anyhow::Error),
}

#[derive(Clone)]
pub struct Chats {
    /// It lacks only the state, which each request brings.
    builder: AgentBuilder<Session>,
    db: Db,
    busy: Busy,
}

impl Chats {
    pub fn new(builder: AgentBuilder, db: Db) -> Self {
        let builder = builder.system("You help a tea shop's customer.").tools(&TOOLS);
        Self { builder, db, busy: Busy::default() }
    }

    /// Starts a run, and gives its events. The run goes on if they are dropped.
    pub async fn start(&self, user: &str, step: Step) -> Result<UnboundedReceiver<Value>, Refusal> {
        // Claim before loading: two copies of a conversation would each run its pending calls.
        let claim = Claim::take(&self.busy, user).ok_or(Refusal::Busy)?;
        let row = ChatRow { db: self.db.clone(), user: user.into() };
        let mut conversation = row.load().await.map_err(Refusal::Broken)?;
        let applied = match step {
            Step::Ask(question) => conversation.ask(question),
            Step::Decide(call_id, decision) => conversation.decide(&call_id, decision),
            Step::Resume => Ok(()),
        };
        applied.map_err(Refusal::NotPossible)?;

        let session = Session { db: self.db.clone(), user: user.into() };
        let agent = self.builder.clone().state(session).build();
        let agent = agent.map_err(|error| Refusal::Broken(error.into()))?;
        let (sender, events) = unbounded_channel();
        let send = move |event: Value| drop(sender.send(event));
        tokio::spawn(async move {
            let run = agent.resume(&mut conversation).checkpoint(row);
            let is_last = |event: &Event| matches!(event, Event::NeedsApproval { .. });
            let outcome = run
                .on_event(|event| {
                    if !is_last(event) {
                        send(json!(event))
                    }
                })
                .await;
            // Released first, so that a client may act on the last event at once.
            drop(claim);
            send(match outcome {
                Ok(answer) => json!({ "type": "answer", "text": answer.text() }),
                Err(error) => match error.reason() {
                    Reason::NeedsApproval(calls) => {
                        json!(Event::NeedsApproval { calls: calls.clone() })
                    }
                    _ => json!({ "type": "error", "message": error.to_string() }),
                },
            });
        });
        Ok(events)
    }
}

/// The users whose chat is running.
type Busy = Arc<Mutex<HashSet<String>>>;

/// The sole right to run a user's chat, until it is dropped.
struct Claim(Busy, String);

impl Claim {
    fn take(busy: &Busy, user: &str) -> Option<Self> {
        let was_free = busy.lock().unwrap_or_else(PoisonError::into_inner).insert(user.into());
        was_free.then(|| Self(busy.clone(), user.into()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.1);
    }
}
