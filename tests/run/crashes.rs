//! A real process is killed at each step of a run, and another resumes it.
#![cfg(unix)]

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::{env, fs};

use crate::support::*;

/// Counts steps, and kills the process at one of them.
struct Fuse {
    steps_left: AtomicI64,
    ledger: PathBuf,
}

impl Fuse {
    fn step(&self) {
        if self.steps_left.fetch_sub(1, SeqCst) == 0 {
            let _ = std::process::Command::new("sh").args(["-c", "kill -KILL $PPID"]).status();
        }
    }

    fn book(&self, entry: &str) -> String {
        self.step();
        fs::File::options()
            .create(true)
            .append(true)
            .open(&self.ledger)
            .unwrap()
            .write_all(format!("{entry}\n").as_bytes())
            .unwrap();
        self.step();
        entry.to_owned()
    }
}

/// Pay.
#[tool(programmatic, direct)]
async fn pay(#[state] fuse: &Fuse, to: &str) -> String {
    fuse.book(to)
}

/// Look something up.
#[tool(idempotent)]
async fn look(#[state] fuse: &Fuse) -> String {
    fuse.book("look")
}

static BOOKS: Tools<Fuse> = tools![pay, look];

struct Fused(FileStore, Arc<Fuse>);

impl Checkpoint for Fused {
    async fn save(
        &mut self,
        conversation: &Conversation,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        self.1.step();
        self.0.save(conversation).await?;
        self.1.step();
        Ok(())
    }
}

async fn child(folder: PathBuf) {
    let fuse = Arc::new(Fuse {
        steps_left: env::var("STEPS").unwrap().parse::<i64>().unwrap().into(),
        ledger: folder.join("ledger"),
    });
    let client = Client::builder().api_key("k").base_url(env::var("URL").unwrap()).build().unwrap();
    let agent = Agent::builder(client, MODEL)
        .tools(&BOOKS)
        .state(fuse.clone())
        .threads(true)
        .build()
        .unwrap();
    let path = folder.join("run");
    let (store, mut conversation) =
        if path.exists() { FileStore::open(path).await } else { FileStore::create(path).await }
            .unwrap();
    if conversation.messages_json() == "[]" {
        conversation.ask(folder.display().to_string()).unwrap();
    }
    assert_eq!(
        agent.resume(&mut conversation).checkpoint(Fused(store, fuse)).await.unwrap().text(),
        "Done"
    );
}

#[tokio::test]
async fn a_killed_run_resumes_and_pays_nobody_twice() {
    if let Some(folder) = env::var_os("TOOLWRIGHT_TEST_FOLDER") {
        return child(folder.into()).await;
    }
    let script =
        Turn::script("for to in 'ab':\n    try: await pay(to=to)\n    except Exception: pass");
    let bench = Bench::new([
        script,
        Turn::call("pay", json!({ "to": "c" })).and(call("look")),
        Turn::text("Done"),
    ])
    .await;
    let mut unknown = 0;
    for step in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let run = |steps: i64| {
            let mut command = std::process::Command::new(env::current_exe().unwrap());
            command.args(["--exact", "crashes::a_killed_run_resumes_and_pays_nobody_twice"]);
            command
                .env("TOOLWRIGHT_TEST_FOLDER", folder.path())
                .env("STEPS", steps.to_string())
                .env("URL", bench.emulator.url());
            command.output().unwrap()
        };
        let first = run(step);
        if first.status.success() {
            return assert!(step > 20 && unknown > 0, "{step} steps, {unknown} unknown");
        }
        assert_eq!(first.status.signal(), Some(9), "{first:?}");
        let second = run(-1);
        assert!(second.status.success(), "step {step}: {second:?}");

        let ledger = fs::read_to_string(folder.path().join("ledger")).unwrap();
        let history = messages(&FileStore::open(folder.path().join("run")).await.unwrap().1);
        let blocks = history.iter().flat_map(|message| message["content"].as_array().unwrap());
        let results: Vec<_> = blocks
            .filter(|block| block["type"] == "tool_result")
            .map(|block| block["content"].as_str().unwrap())
            .collect();
        assert_eq!(results[3..], ["look"], "step {step}");
        for (payee, result) in ["a", "b", "c"].into_iter().zip(results) {
            let payments = ledger.lines().filter(|&line| line == payee).count();
            let is_unknown = result.contains("outcome is unknown");
            unknown += usize::from(is_unknown);
            assert!(
                if is_unknown { payments <= 1 } else { payments == 1 && result == payee },
                "step {step}: {ledger} {result}"
            );
        }
    }
}
