//! A crash-safe store in one file.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{error, fmt};

use tokio::sync::Mutex;

use super::journal::{self, Unreadable};
use super::{BoxError, Checkpoint, Conversation};
use crate::run::conversation::record::{Cursor, VERSION};

/// Keeps one conversation in one file. Each step appends what is new and syncs it to disk.
///
/// The file is locked while the store lives, so one process at a time can resume it. On Unix only
/// its owner can read it.
///
/// ```no_run
/// # async fn demo(agent: toolwright::Agent) -> Result<(), Box<dyn std::error::Error>> {
/// use toolwright::FileStore;
///
/// let (store, mut conversation) = FileStore::create("refund.run").await?;
/// agent.ask(&mut conversation, "Refund order 1042").checkpoint(store).await?;
///
/// // After a crash, in another process:
/// let (store, mut conversation) = FileStore::open("refund.run").await?;
/// agent.resume(&mut conversation).checkpoint(store).await?;
/// # Ok(()) }
/// ```
pub struct FileStore {
    path: PathBuf,
    /// A write that is under way keeps the guard, even if its run is dropped.
    journal: Arc<Mutex<OpenJournal>>,
}

struct OpenJournal {
    file: File,
    end: u64,
    stored: Cursor,
}

impl FileStore {
    /// Starts a new file for a new conversation. Fails if the file exists.
    pub async fn create(path: impl AsRef<Path>) -> Result<(Self, Conversation), CheckpointError> {
        Self::start(path.as_ref().to_owned(), true).await
    }

    /// Reads a file and locks it. Nothing is written until the next step is saved.
    pub async fn open(path: impl AsRef<Path>) -> Result<(Self, Conversation), CheckpointError> {
        Self::start(path.as_ref().to_owned(), false).await
    }

    async fn start(path: PathBuf, is_new: bool) -> Result<(Self, Conversation), CheckpointError> {
        let opening = tokio::task::spawn_blocking({
            let path = path.clone();
            move || OpenJournal::open(&path, is_new)
        });
        match opening.await.unwrap_or_else(|error| Err(io::Error::from(error).into())) {
            Ok((journal, conversation)) => {
                Ok((Self { path, journal: Arc::new(Mutex::new(journal)) }, conversation))
            }
            Err(problem) => Err(CheckpointError { path, problem }),
        }
    }
}

impl Checkpoint for FileStore {
    async fn save(&mut self, conversation: &Conversation) -> Result<(), BoxError> {
        let failed = |problem| CheckpointError { path: self.path.clone(), problem };
        let mut journal = self.journal.clone().lock_owned().await;
        let record = conversation
            .record_since(&journal.stored)
            .ok_or_else(|| failed(Problem::OtherConversation))?;
        let cursor = conversation.cursor();
        let written =
            tokio::task::spawn_blocking(move || journal.append(&journal::line(&record), cursor))
                .await;
        Ok(written
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| failed(error.into()))?)
    }
}

impl OpenJournal {
    fn open(path: &Path, is_new: bool) -> Result<(Self, Conversation), Problem> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create_new(is_new).open(path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Problem::Locked,
            TryLockError::Error(error) => error.into(),
        })?;
        let mut journal = Self { file, end: 0, stored: Cursor::default() };
        // A new file's name is durable only once its folder is.
        if is_new && cfg!(unix) {
            File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()?;
        }
        let mut bytes = Vec::new();
        journal.file.read_to_end(&mut bytes)?;
        let (conversation, end) = journal::read(&bytes).map_err(Problem::Unreadable)?;
        journal.end = end;
        journal.stored = conversation.as_ref().map(Conversation::cursor).unwrap_or_default();
        Ok((journal, conversation.unwrap_or_default()))
    }

    fn append(&mut self, line: &[u8], cursor: Cursor) -> io::Result<()> {
        if self.end == 0 {
            let header = journal::header(0);
            self.write_at(0, header.as_bytes())?;
            self.end = header.len() as u64;
        }
        // Removes a torn line, left by a crash or a full disk.
        if self.file.metadata()?.len() > self.end {
            self.file.set_len(self.end)?;
        }
        self.write_at(self.end, line)?;
        self.file.sync_data()?;
        self.end += line.len() as u64;
        self.stored = cursor;
        // Not synced: the header may lag behind the records, but never leads them.
        self.write_at(0, journal::header(self.end).as_bytes())
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.write_all(bytes)
    }
}

impl Drop for OpenJournal {
    /// Closing is not enough: a child process that is just being spawned shares the descriptor.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("FileStore").field("path", &self.path).finish_non_exhaustive()
    }
}

/// A [`FileStore`] cannot be read or written. What it held is unchanged.
pub struct CheckpointError {
    path: PathBuf,
    problem: Problem,
}

enum Problem {
    Io(io::Error),
    Locked,
    Unreadable(Unreadable),
    OtherConversation,
}

impl CheckpointError {
    /// Whether another store, in this process or another, has the file open.
    pub fn is_locked(&self) -> bool {
        matches!(self.problem, Problem::Locked)
    }

    /// Whether the file, or the folder for a new one, does not exist.
    pub fn is_not_found(&self) -> bool {
        matches!(&self.problem, Problem::Io(error) if error.kind() == io::ErrorKind::NotFound)
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the checkpoint {} ", self.path.display())?;
        match &self.problem {
            Problem::Io(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                f.write_str("exists already: resume it with `FileStore::open`, or choose another path")
            }
            Problem::Io(error) => write!(f, "cannot be used: {error}"),
            Problem::Locked => f.write_str("is in use by another run: wait until that one ends"),
            Problem::Unreadable(Unreadable::Newer(version)) => {
                write!(f, "has format version {version}, and this Toolwright reads version {VERSION}: upgrade it")
            }
            Problem::Unreadable(Unreadable::Damaged(why)) => {
                write!(f, "is damaged ({why}): restore it from a backup, or start a new conversation")
            }
            Problem::OtherConversation => f.write_str(
                "holds another conversation, or a later state of this one: run the conversation that came with the store",
            ),
        }
    }
}

impl fmt::Debug for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for CheckpointError {}
