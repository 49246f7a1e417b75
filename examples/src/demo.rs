//! Connects an example to the real API or to the emulator, and shows its runs.

use toolwright::testing::{Emulator, Turn};
use toolwright::{Agent, AgentBuilder, Answer, Client, Run, RunError};

use crate::Options;
use crate::display::Display;

/// An example's model, real or scripted.
pub struct Demo {
    builder: AgentBuilder,
    /// It stops when it is dropped.
    _emulator: Option<Emulator>,
}

impl Demo {
    /// `turns` stand in for the model unless the user asked for `--live`.
    pub async fn start(
        options: &Options,
        turns: impl IntoIterator<Item = Turn>,
    ) -> anyhow::Result<Self> {
        let (client, emulator) = if options.live {
            (Client::from_env()?, None)
        } else {
            println!(
                "Offline: the model's turns are scripted. Scripts and tools really run. Use --live for the real API."
            );
            let emulator = Emulator::start(turns).await?;
            (emulator.client(), Some(emulator))
        };
        Ok(Self {
            builder: Agent::builder(client, &options.model).sandbox(options.sandbox),
            _emulator: emulator,
        })
    }

    /// A builder with the model and sandbox that the user chose.
    pub fn agent(&self) -> AgentBuilder {
        self.builder.clone()
    }

    /// Awaits `run`, showing it in the terminal.
    pub async fn show(&self, run: Run<'_>) -> Result<Answer, RunError> {
        let mut display = Display::new();
        run.on_event(move |event| display.show(event)).await
    }
}
