//! A server that runs as a child process.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use rmcp::transport::{TokioChildProcess, which_command};

use super::Connection;
use super::session::{self, CONNECT_TIMEOUT, MAX_MESSAGE_BYTES, Session};
use crate::mcp::McpError;

/// An MCP server to start as a child process, which speaks over stdio.
///
/// Its environment starts empty, so it never sees your API key. Its stderr is yours.
///
/// ```no_run
/// # async fn demo() -> Result<(), toolwright::mcp::McpError> {
/// use toolwright::mcp::Program;
///
/// let files = Program::new("mcp-server-filesystem").args(["/srv/docs"]).pass_env(["PATH"]);
/// let tools = files.connect().await?.tools().programmatic().build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Program {
    name: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    directory: Option<PathBuf>,
    connect_timeout: Duration,
}

impl Program {
    /// A path, or a name to look up on this process's `PATH`. No shell is involved.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            name: program.as_ref().into(),
            args: Vec::new(),
            env: Vec::new(),
            directory: None,
            connect_timeout: CONNECT_TIMEOUT,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable in its environment.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Passes on these variables of your own environment, where they are set. Most servers written
    /// in JavaScript or Python need `PATH`, and package runners also `HOME`.
    pub fn pass_env(mut self, names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let own = |name: &OsStr| Some((name.into(), std::env::var_os(name)?));
        self.env.extend(names.into_iter().filter_map(|name| own(name.as_ref())));
        self
    }

    /// Its working directory. The default is yours.
    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// The time it has to start and list its tools. The default is 60 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Starts it and lists its tools. It is stopped once the connection and all its tools are dropped.
    pub async fn connect(&self) -> Result<Connection, McpError> {
        let label = self.name.to_string_lossy();
        Connection::establish(&label, self.open(), None, self.connect_timeout).await
    }

    async fn open(&self) -> Result<Session, String> {
        let mut command = which_command(&self.name)
            .map_err(|_| "no such program was found; install it, or give its full path")?;
        command.args(&self.args).env_clear().envs(self.env.iter().cloned()).kill_on_drop(true);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        let (child, _) = TokioChildProcess::builder(command)
            .max_line_length(MAX_MESSAGE_BYTES)
            .spawn()
            .map_err(|error| format!("it cannot be started: {error}"))?;
        session::open(child).await.map_err(|problem| {
            format!(
                "{problem}. See its stderr. It has only the environment that you pass on, \
                 and may need `.pass_env([\"PATH\", \"HOME\"])`"
            )
        })
    }
}

/// Arguments and variables can hold secrets.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Program").field("name", &self.name).finish_non_exhaustive()
    }
}
