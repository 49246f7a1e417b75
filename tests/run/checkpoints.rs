//! Storing a conversation, and what a store may find.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// A file with a suspended refund beside a finished call.
async fn suspended(folder: &Path) -> (Bench, PathBuf) {
    let bench = Bench::new([
        Turn::thinking("Hm").and(doubling(1)).and(Turn::call("refund", json!({ "cents": 5 }))),
        echo(),
    ])
    .await;
    let path = folder.join("run");
    let (store, mut conversation) = FileStore::create(&path).await.unwrap();
    bench.agent().ask(&mut conversation, "Go").checkpoint(store).await.unwrap_err();
    (bench, path)
}

async fn finish(agent: AgentBuilder<Probe, state::Given>, path: &Path) -> Result<Answer, RunError> {
    let (store, mut conversation) = FileStore::open(path).await.unwrap();
    agent
        .approver(async |_| Decision::Allow)
        .build()
        .unwrap()
        .resume(&mut conversation)
        .checkpoint(store)
        .await
}

#[tokio::test]
async fn one_store_at_a_time_and_no_overwriting() {
    let folder = tempfile::tempdir().unwrap();
    let (bench, path) = suspended(folder.path()).await;
    assert_has(FileStore::create(&path).await.unwrap_err(), "exists already");
    assert!(FileStore::open(folder.path().join("absent")).await.unwrap_err().is_not_found());
    let (mut store, _) = FileStore::open(&path).await.unwrap();
    assert!(FileStore::open(&path).await.unwrap_err().is_locked());
    assert_has(
        bench.agent().run("Other").checkpoint(&mut store).await.unwrap_err(),
        "another conversation",
    );
    drop(store);
    assert_eq!(finish(bench.builder(), &path).await.unwrap().text(), "2|refunded 5");
    assert_eq!(finish(bench.builder(), &path).await.unwrap().summary().requests, 0);
    assert_eq!(bench.probe.log(), ["double 1", "refund 5"]);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path).unwrap()) & 0o777, 0o600);
    assert!(!fs::read_to_string(&path).unwrap().contains("test-key"));
}

#[tokio::test]
async fn a_torn_last_write_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let (bench, path) = suspended(folder.path()).await;
    fs::write(
        &path,
        [fs::read(&path).unwrap(), b"12345678 {\"ver".to_vec(), vec![0; 9000]].concat(),
    )
    .unwrap();
    assert_eq!(finish(bench.builder(), &path).await.unwrap().text(), "2|refunded 5");
    assert_eq!(FileStore::open(&path).await.unwrap().1.next(), Next::Question);
}

#[tokio::test]
async fn a_damaged_or_newer_file_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (_bench, path) = suspended(folder.path()).await;
    let sound = fs::read_to_string(&path).unwrap();
    let without_last_line = &sound[..=sound.trim_end().rfind('\n').unwrap()];
    for (text, cause) in [
        (sound.replace("cents", "pence"), "checksum"),
        (sound[..sound.len() - 5].to_owned(), "cut short"),
        (without_last_line.to_owned(), "cut short"),
        (sound.replace('\n', "\r\n"), "line endings"),
        (format!("\u{feff}{sound}"), "editor"),
        (sound.replacen(" 1 ", " 2 ", 1), "format version 2"),
        ("{}".to_owned(), "does not begin"),
    ] {
        fs::write(&path, &text).unwrap();
        assert_has(FileStore::open(&path).await.unwrap_err(), cause);
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn damaged_or_newer_json_is_refused() {
    let mut conversation = Conversation::new();
    conversation.ask("Go").unwrap();
    for (field, value, cause) in [
        ("version", json!(2), "format version 2"),
        ("messages", json!(["{"]), "message 0 cannot be read"),
        ("marks", json!([{ "mark": "started", "call": 3 }]), "not pending"),
    ] {
        let mut json = json!(conversation);
        json[field] = value;
        assert_has(serde_json::from_value::<Conversation>(json).unwrap_err(), cause);
    }
}

#[tokio::test]
async fn a_deploy_that_changes_definitions_does_not_strand_a_run() {
    let folder = tempfile::tempdir().unwrap();
    let (bench, path) = suspended(folder.path()).await;
    let changed = bench.builder().system("A new prompt").server_tool(ServerTool::web_fetch());
    assert_eq!(finish(changed, &path).await.unwrap().text(), "2|refunded 5");
    let requests = bench.emulator.requests();
    assert_eq!(
        (&requests[1]["tools"], &requests[1]["system"]),
        (&requests[0]["tools"], &Value::Null)
    );
}

#[tokio::test]
async fn a_new_question_takes_new_definitions_unless_thinking_binds_the_old() {
    for (first, is_taken) in
        [(Turn::text("A"), true), (Turn::thinking("Hm").and(Turn::text("A")), false)]
    {
        let bench = Bench::new([first, Turn::text("B")]).await;
        let mut conversation = stored(bench.agent().run("Go").await.unwrap().conversation());
        bench
            .builder()
            .system("New")
            .build()
            .unwrap()
            .ask(&mut conversation, "More")
            .await
            .unwrap();
        assert_eq!(bench.emulator.requests()[1]["system"].is_array(), is_taken);
    }
}

#[tokio::test]
async fn a_pending_tool_that_is_gone_is_named_and_the_file_is_left_alone() {
    static FEWER: Tools<Probe> = tools![double];
    let folder = tempfile::tempdir().unwrap();
    let (bench, path) = suspended(folder.path()).await;
    let before = fs::read(&path).unwrap();
    let error = finish(
        Agent::builder(bench.emulator.client(), MODEL).tools(&FEWER).state(Probe::new()),
        &path,
    )
    .await
    .unwrap_err();
    assert!(matches!(error.reason(), Reason::MissingTool(name) if name == "refund"));
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[tokio::test]
async fn a_step_costs_the_same_however_long_the_history() {
    let folder = tempfile::tempdir().unwrap();
    let mut sizes = Vec::new();
    for calls in [20, 200] {
        let bench = Bench::new([sum_script(calls), printed()]).await;
        let path = folder.path().join(calls.to_string());
        let (store, mut conversation) = FileStore::create(&path).await.unwrap();
        bench
            .builder()
            .threads(true)
            .build()
            .unwrap()
            .ask(&mut conversation, "Go")
            .checkpoint(store)
            .await
            .unwrap();
        assert_eq!(json!(FileStore::open(&path).await.unwrap().1), json!(conversation));
        sizes.push(fs::metadata(&path).unwrap().len());
    }
    assert!(sizes[1] < sizes[0] * 10, "{sizes:?}");
}

#[tokio::test]
async fn no_call_starts_and_none_is_lost_when_the_store_fails() {
    struct FailsAt(usize);
    impl Checkpoint for FailsAt {
        async fn save(
            &mut self,
            _: &Conversation,
        ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            self.0 = self.0.checked_sub(1).ok_or("the disk is full")?;
            Ok(())
        }
    }
    for (saves, calls) in [(0, 0), (1, 0), (2, 1)] {
        let bench = Bench::new([doubling(1).and(call("visit")), echo()]).await;
        let error = bench.agent().run("Go").checkpoint(FailsAt(saves)).await.unwrap_err();
        assert_has(&error, "the disk is full");
        assert_eq!(bench.probe.log().len(), calls);
        assert_eq!(
            bench.agent().resume(&mut error.into_conversation()).await.unwrap().text(),
            "2|null"
        );
        assert_eq!(bench.probe.log(), ["double 1"]);
    }
}

/// The files were written by release 0.1.0, and must open in every later one.
#[tokio::test]
async fn format_version_1_opens() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    fs::write(&path, include_bytes!("stored/version-1.run")).unwrap();
    let from_json = serde_json::from_str(include_str!("stored/version-1.json")).unwrap();
    for mut conversation in [FileStore::open(&path).await.unwrap().1, from_json] {
        let pending: Vec<_> = conversation.pending_calls().cloned().collect();
        assert!(matches!(&pending[..], [call] if call.name() == "refund"));
        conversation.answer(pending[0].id(), Ok(Output::Text("done".into()))).unwrap();
        let results = &messages(&conversation)[2]["content"];
        assert_eq!((&results[0]["content"], &results[1]["content"]), (&json!("2"), &json!("done")));
    }
}
