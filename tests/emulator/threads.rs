use serde_json::{Value, json};
use toolwright::testing::{Emulator, Fault, ThreadError, Turn};

use crate::raw::*;

fn create(body: Value) -> Value {
    with(body, json!({"thread": {"type": "create"}}))
}

fn continuation(reply: &Value) -> Value {
    json!({
        "model": "claude-opus-5", "max_tokens": 100, "container": reply["container"]["id"], "messages": [results(reply)],
        "thread": {"type": "continue", "previous_message_id": reply["id"]},
    })
}

async fn paused() -> (Emulator, Value) {
    let emulator = script_emulator(TWO_PAUSES).await;
    let reply = accepted(&emulator, &create(opening())).await;
    (emulator, reply)
}

async fn assert_code(emulator: &Emulator, body: &Value, status: u16, code: &str) {
    let (actual, error) = post(emulator, body).await;
    assert_eq!(
        (actual, &error["error"]["details"]["error_code"]),
        (status, &json!(code)),
        "{error}"
    );
    assert!(emulator.breaches().is_empty());
}

#[tokio::test]
async fn a_thread_needs_only_the_new_messages() {
    let (emulator, first) = paused().await;
    let second = accepted(&emulator, &continuation(&first)).await;
    assert_eq!(final_text(&accepted(&emulator, &continuation(&second)).await), "4\n");
}

#[tokio::test]
async fn after_a_lost_reply_a_new_thread_gets_the_same_step() {
    let (emulator, first) = paused().await;
    let lost = accepted(&emulator, &continuation(&first)).await;
    assert_code(&emulator, &continuation(&first), 400, "thread_already_continued").await;
    let again = accepted(&emulator, &create(next(&opening(), &first))).await;
    assert_eq!(again, lost);
    assert_eq!(final_text(&accepted(&emulator, &continuation(&again)).await), "4\n");
}

#[tokio::test]
async fn a_breach_leaves_the_thread_as_it_was() {
    let (emulator, first) = paused().await;
    for (change, expected) in [
        (json!({"tools": null}), "tools: not allowed"),
        (json!({"system": "Hi"}), "system: not allowed"),
        (json!({"container": null}), "container_id is required"),
        (json!({"messages": []}), "without `tool_result`"),
        (json!({"thread": {"type": "fork"}}), "thread.type"),
    ] {
        assert_breach(&emulator, &with(continuation(&first), change), expected).await;
    }
    accepted(&emulator, &continuation(&first)).await;
}

#[tokio::test]
async fn threads_need_their_beta() {
    let (emulator, _) = paused().await;
    let request =
        http(&emulator).header("x-api-key", "key").header("anthropic-version", "2023-06-01");
    assert!(
        message(&read(request.body(create(opening()).to_string())).await.1).starts_with("thread:")
    );
}

#[tokio::test]
async fn fixed_fields_and_betas_may_not_change() {
    let (emulator, first) = paused().await;
    let fields =
        "model tool_choice thinking mcp_servers context_management output_config cache_control";
    for field in fields.split(' ') {
        assert_code(
            &emulator,
            &with(continuation(&first), json!({field: "other"})),
            400,
            "thread_fingerprint_mismatch",
        )
        .await;
    }
    let (_, error) =
        read(request(&emulator, &continuation(&first)).header("anthropic-beta", "another")).await;
    assert_eq!(error["error"]["details"]["error_code"], "thread_fingerprint_mismatch");
}

#[tokio::test]
async fn some_requests_cannot_be_threaded() {
    let emulator = Emulator::start([]).await.unwrap();
    let marked = json!({"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}});
    let edits = json!({"edits": [{"type": "compact_20260112"}]});
    for change in [
        json!({"compaction": {}}),
        json!({"context_management": edits}),
        json!({"system": vec![marked; 5]}),
    ] {
        assert_code(&emulator, &with(create(opening()), change), 400, "thread_unsupported_request")
            .await;
    }
}

#[tokio::test]
async fn lapsed_unfinished_and_refused_replies_cannot_be_continued() {
    let (emulator, first) = paused().await;
    emulator.expire_threads();
    assert_code(&emulator, &continuation(&first), 404, "thread_not_found").await;

    let broken = events(emulator.fail_next(Fault::error_event()), &create(opening())).await;
    assert_code(&emulator, &continuation(&broken[0]["message"]), 404, "thread_not_found").await;

    let fallback = json!({"input_tokens": 1, "output_tokens": 1, "iterations": [{"type": "fallback_message"}]});
    for turn in [Turn::text("No").stop("refusal"), Turn::text("Yes").field("usage", fallback)] {
        let emulator = Emulator::start([turn]).await.unwrap();
        let reply = accepted(&emulator, &create(opening())).await;
        assert_code(&emulator, &continuation(&reply), 404, "thread_not_found").await;
    }
}

#[tokio::test]
async fn a_reply_being_continued_is_in_flight() {
    let folder = tempfile::tempdir().unwrap();
    let gate = folder.path().join("open");
    let code = format!(
        "import os, time\nawait double({{}})\nwhile not os.path.exists({gate:?}): time.sleep(0.005)"
    );
    let emulator = Emulator::start([Turn::script(code), Turn::text("Done")]).await.unwrap();
    let body = continuation(&accepted(&emulator, &create(opening())).await);
    let (reply, ()) = tokio::join!(accepted(&emulator, &body), async {
        while emulator.requests().len() < 2 {
            tokio::task::yield_now().await;
        }
        assert_code(&emulator, &body, 400, "thread_continue_in_flight").await;
        std::fs::write(&gate, "").unwrap();
    });
    assert_eq!(final_text(&reply), "Done");
}

#[tokio::test]
async fn a_paused_turn_is_continued_with_no_messages() {
    let emulator =
        Emulator::start([Turn::text("Wait").stop("pause_turn"), Turn::text("Done")]).await.unwrap();
    let first = accepted(&emulator, &create(opening())).await;
    let last = accepted(&emulator, &with(continuation(&first), json!({"messages": []}))).await;
    assert_eq!(final_text(&last), "Done");
    assert_breach(&emulator, &with(continuation(&last), json!({"messages": []})), "prefill").await;
}

#[tokio::test]
async fn each_thread_error_can_be_injected() {
    let emulator = Emulator::start([Turn::call("lookup", json!({}))]).await.unwrap();
    for (error, status, code) in [
        (ThreadError::NotFound, 404, "thread_not_found"),
        (ThreadError::AlreadyContinued, 400, "thread_already_continued"),
        (ThreadError::ContinueInFlight, 400, "thread_continue_in_flight"),
        (ThreadError::FingerprintMismatch, 400, "thread_fingerprint_mismatch"),
    ] {
        let first = accepted(emulator.fail_next(Fault::thread(error)), &create(opening())).await;
        assert_code(&emulator, &continuation(&first), status, code).await;
    }
    emulator.fail_next(Fault::thread(ThreadError::UnsupportedRequest));
    assert_code(&emulator, &create(opening()), 400, "thread_unsupported_request").await;
}

#[tokio::test]
async fn a_long_thread_keeps_its_place() {
    let emulator =
        script_emulator("print(sum([int(await double({'n': n})) for n in range(300)]))").await;
    let mut reply = accepted(&emulator, &create(opening())).await;
    while reply["stop_reason"] == "tool_use" {
        reply = accepted(&emulator, &continuation(&reply)).await;
    }
    assert_eq!((final_text(&reply), emulator.requests().len()), ("89700\n", 301));
}
