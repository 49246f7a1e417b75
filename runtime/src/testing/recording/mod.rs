//! Records a run against the real API once, and replays it ever after.

mod proxy;
mod tape;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use self::proxy::{Proxy, Replay};
use self::tape::Tape;
use super::server::Server;
use super::{TestError, lock, saved};
use crate::client::Client;

const RECORD: &str = "TOOLWRIGHT_RECORD";

/// The model's side of a run, kept in a file. On replay your tools really run, and each request
/// must equal a recorded one. The file holds prompts and tool results, but no key.
///
/// ```no_run
/// use toolwright::{Agent, testing::Recording};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let recording = Recording::open("tests/greeting.json").await?;
/// let agent = Agent::builder(recording.client(), "claude-opus-5-5").build()?;
/// assert!(agent.run("Say hello").await?.text().contains("ello"));
/// recording.finish()?;
/// # Ok(()) }
/// ```
#[must_use = "call `finish` to save or check the recording"]
pub struct Recording {
    path: PathBuf,
    proxy: Arc<Proxy>,
    client: Client,
    server: Server,
}

impl Recording {
    /// Replays the file, or with `TOOLWRIGHT_RECORD=1` records it through [`Client::from_env`].
    ///
    /// # Errors
    /// As [`replay`](Self::replay), or when there is no key to record with.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, TestError> {
        if saved::is_requested(RECORD) {
            return Self::record(path, Client::from_env().map_err(TestError::new)?).await;
        }
        Self::replay(path).await
    }

    /// Passes requests on to `upstream`. The file is written by [`finish`](Self::finish), so a
    /// failed test leaves an earlier recording as it was.
    ///
    /// # Errors
    /// When no port on loopback can be opened, or `upstream` is Vertex or not the Messages API.
    pub async fn record(path: impl AsRef<Path>, upstream: Client) -> Result<Self, TestError> {
        // Vertex would need other requests than those that the recording's own client writes.
        let route = upstream.route();
        if route.protocol.name() != "messages" || upstream.host().version_in_body.is_some() {
            return Err(TestError::new(format_args!(
                "{} cannot be recorded: test with the emulator",
                route.name
            )));
        }
        Self::start(path.as_ref(), Proxy::Recording { upstream, recorded: Mutex::default() }).await
    }

    /// Answers requests from the file. One that differs fails with the differences.
    ///
    /// # Errors
    /// When the file is missing or is not a recording.
    pub async fn replay(path: impl AsRef<Path>) -> Result<Self, TestError> {
        let (_, Tape::V1 { exchanges }) = saved::read(path.as_ref(), RECORD)?;
        Self::start(path.as_ref(), Proxy::Replaying(Mutex::new(Replay::new(exchanges)))).await
    }

    async fn start(path: &Path, proxy: Proxy) -> Result<Self, TestError> {
        let proxy = Arc::new(proxy);
        let server = Server::start(proxy.clone()).await.map_err(TestError::new)?;
        Ok(Self {
            path: path.to_owned(),
            proxy,
            client: server.client().map_err(TestError::new)?,
            server,
        })
    }

    /// The client to build the agent with.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Saves what was recorded, or checks that the replay went as recorded.
    ///
    /// # Errors
    /// When nothing was recorded, the file cannot be written, a request differed, or a recorded one was never sent.
    pub fn finish(self) -> Result<(), TestError> {
        let replay = match &*self.proxy {
            Proxy::Replaying(replay) => lock(replay),
            Proxy::Recording { recorded, .. } => {
                let exchanges = std::mem::take(&mut lock(recorded).exchanges);
                if exchanges.is_empty() {
                    return Err(TestError::new(format!(
                        "{} is left as it was, because nothing was recorded. Check the key and the connection, and \
                         that the agent uses the recording's `client()`.",
                        self.path.display()
                    )));
                }
                let tape = Tape::V1 { exchanges };
                return saved::write(
                    &self.path,
                    &serde_json::to_string(&tape).map_err(TestError::new)?,
                );
            }
        };
        let unsent = replay
            .waiting
            .first()
            .map(|(number, ..)| format!("recorded request {number} was never sent\n"));
        let Some(problem) = replay.drift.clone().or(unsent) else { return Ok(()) };
        let path = self.path.display();
        Err(TestError::new(format!(
            "{path}: {problem}Run the test with {RECORD}=1 to record it again."
        )))
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Recording");
        fields.field("path", &self.path).field("url", &self.server.url()).finish_non_exhaustive()
    }
}
