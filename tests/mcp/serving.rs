//! Our server, as our client sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Barrier, mpsc};
use tokio::task::JoinSet;
use toolwright::mcp::{Endpoint, HttpServer, Server};
use toolwright::{Call, Decision, RuntimeTool, Tools, tool, tools};

use crate::{assert_fails, assert_prints, call, in_time, library, library_server};

async fn tools_of(server: &HttpServer) -> Tools {
    Endpoint::new(server.url()).connect().await.unwrap().tools().programmatic().build().unwrap()
}

#[tokio::test]
#[cfg_attr(not(confines), ignore = "needs Landlock")]
async fn scripts_call_it_over_stdio_and_http() {
    let server = library::server().http(0).await.unwrap();
    let child = library_server().connect().await.unwrap();
    assert_eq!(child.instructions(), Some("Titles are case-sensitive."));
    let script = "import json\nprint([book['title'] for book in json.loads(await books({}))])";
    for tools in [tools_of(&server).await, child.tools().programmatic().build().unwrap()] {
        assert_prints(&tools, script, "['Emma', 'Dune']").await;
    }
}

#[tokio::test]
async fn failures_are_error_results_and_the_server_lives_on() {
    let server = library::server().max_result_bytes(200).http(0).await.unwrap();
    let tools = tools_of(&server).await;
    assert_fails(call(&tools, "find_book", json!({"title": "X"})).await, "no book is called X");
    assert_fails(call(&tools, "stall", json!({})).await, "timed out");
    let long = json!({"title": "x".repeat(300)});
    assert_fails(call(&tools, "find_book", long).await, "more than the limit of 200");
    let panic = call(&tools, "crash", json!({})).await.unwrap_err();
    assert!(panic.contains("internal error") && !panic.contains("hunter2"), "{panic}");
    assert!(call(&tools, "books", json!({})).await.unwrap().contains("Emma"));
}

#[tokio::test]
async fn an_approver_decides() {
    let only_dune = |call: Call| async move {
        let is_dune = call.arguments_json().contains("Dune");
        if is_dune { Decision::Allow } else { Decision::Deny("Keep it.".into()) }
    };
    let server = library::server().approver(only_dune).http(0).await.unwrap();
    let tools = tools_of(&server).await;
    let discard = async |title| call(&tools, "discard_book", json!({"title": title})).await;
    assert_eq!(discard("Dune").await.unwrap(), "discarded Dune");
    assert_fails(discard("Emma").await, "Keep it.");
}

#[tokio::test]
async fn caps_hold_across_clients() {
    for (tool_cap, server_cap) in [(2, 100), (100, 2)] {
        let shared = Arc::new((AtomicUsize::new(0), Barrier::new(2)));
        let count = RuntimeTool::new("count", "Count.", json!({}), move |_, _| {
            let shared = shared.clone();
            async move {
                let (running, pair) = &*shared;
                let at_once = running.fetch_add(1, SeqCst) + 1;
                // No call ends unless another runs beside it, and a third has time to join them.
                pair.wait().await;
                tokio::time::sleep(Duration::from_millis(20)).await;
                running.fetch_sub(1, SeqCst);
                Ok(at_once.to_string())
            }
        });
        let served: Tools = Tools::new().with_tool(count.concurrency(tool_cap));
        let server = Server::new(&served).concurrency(server_cap).http(0).await.unwrap();
        let mut calls = JoinSet::new();
        for client in [tools_of(&server).await, tools_of(&server).await] {
            for tools in vec![client; 8] {
                calls.spawn(async move { call(&tools, "count", json!({})).await.unwrap() });
            }
        }
        let counts = in_time(calls.join_all()).await;
        assert_eq!(counts.iter().map(|count| count.parse::<u32>().unwrap()).max(), Some(2));
    }
}

#[tokio::test]
async fn a_call_is_cancelled_when_its_client_or_server_goes() {
    for server_goes in [false, true] {
        let (sender, mut started) = mpsc::unbounded_channel();
        let wait = RuntimeTool::new("wait", "Wait.", json!({}), move |_, _| {
            let (alive, dropped) = tokio::sync::oneshot::channel::<()>();
            sender.send(dropped).unwrap();
            async move {
                let _alive = alive;
                Ok(std::future::pending::<String>().await)
            }
        });
        let served: Tools = Tools::new().with_tool(wait);
        let server = Server::new(&served).http(0).await.unwrap();
        let tools = tools_of(&server).await;
        let own = tools.clone();
        let client = tokio::spawn(async move { call(&own, "wait", json!({})).await });
        let dropped = started.recv().await.unwrap();
        if server_goes {
            drop(server);
            assert_fails(client.await.unwrap(), "outcome is unknown");
        } else {
            client.abort();
        }
        let ended = tokio::time::timeout(Duration::from_secs(30), dropped).await;
        assert!(ended.is_ok(), "the tool is still running");
    }
}

#[tokio::test]
async fn bad_settings_are_refused() {
    let twin = RuntimeTool::new("books", "Again.", json!({}), |_, _| async { Ok("") });
    let twins: Tools = Tools::new().with_tool(twin);
    assert_fails(library::server().tools(&twins).http(0).await, "two tools have this name");
    assert_fails(library::server().concurrency(0).http(0).await, "`concurrency` of 0");
    assert_fails(library::server().bearer_token(" ").http(0).await, "is empty");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert_fails(library::server().http(taken.local_addr().unwrap().port()).await, "cannot listen");
}

/// Double a number.
#[tool]
fn double(number: i64) -> i64 {
    number * 2
}

#[tokio::test]
async fn one_call_serves_a_set_without_state() {
    let server = Server::new(&tools![double]).http(0).await.unwrap();
    assert_eq!(
        call(&tools_of(&server).await, "double", json!({"number": 21})).await.unwrap(),
        "42"
    );
}

#[tokio::test]
async fn structured_content_never_breaks_the_output_schema() {
    #[derive(serde::Serialize, schemars::JsonSchema)]
    struct Share {
        #[serde(serialize_with = "library::as_text")]
        cents: u64,
        ratio: f64,
    }
    /// Divide.
    #[tool]
    fn share(cents: u64) -> Share {
        Share { cents, ratio: 0.0 / cents as f64 }
    }
    let server = Server::new(&tools![share]).http(0).await.unwrap();
    let tools = tools_of(&server).await;
    let repaired = call(&tools, "share", json!({"cents": 5})).await;
    assert_eq!(repaired.unwrap(), r#"{"cents":5,"ratio":0.0}"#);
    let error = call(&tools, "share", json!({"cents": 0})).await.unwrap_err();
    for part in ["ran and succeeded", "`ratio`: expected a number", r#"{"cents":"0","ratio":null}"#]
    {
        assert!(error.contains(part), "{error}");
    }
}
