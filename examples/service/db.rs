//! The database: orders, and a row for each user's chat.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use rusqlite::{Connection, OptionalExtension};
use toolwright::{Checkpoint, Conversation};

// The exclusive lock keeps a second server out: two copies of a chat would each run its calls.
const SETUP: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS chats (user TEXT PRIMARY KEY, conversation TEXT);
    CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, user, item, cents, status);
    INSERT OR IGNORE INTO orders VALUES
        (1, 'mei', 'teapot', 4200, 'delivered'),
        (2, 'mei', 'sencha', 900, 'delivered'),
        (3, 'mei', 'kettle', 6500, 'open'),
        (4, 'bao', 'cups', 1800, 'delivered');
    COMMIT;";

/// Clones share one connection. A pool would take its place in a busier service.
#[derive(Clone)]
pub struct Db(Arc<Mutex<Connection>>);

impl Db {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || Connection::open(path).and_then(|db| db.execute_batch(SETUP).map(|()| db));
        let connection = open().with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    /// This blocks, so call it from a plain tool or `spawn_blocking`.
    pub fn connection(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where one user's conversation is stored.
#[derive(Clone)]
pub struct ChatRow {
    pub db: Db,
    pub user: String,
}

impl ChatRow {
    pub async fn load(&self) -> anyhow::Result<Conversation> {
        let Self { db, user } = self.clone();
        let select = "SELECT conversation FROM chats WHERE user = ?";
        let read = move || db.connection().query_row(select, [user], |row| row.get(0)).optional();
        let json: Option<String> = tokio::task::spawn_blocking(read).await??;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
    }
}

impl Checkpoint for ChatRow {
    async fn save(
        &mut self,
        conversation: &Conversation,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let Self { db, user } = self.clone();
        let values = [user, serde_json::to_string(conversation)?];
        let write = move || db.connection().execute("REPLACE INTO chats VALUES (?, ?)", values);
        tokio::task::spawn_blocking(write).await??;
        Ok(())
    }
}
