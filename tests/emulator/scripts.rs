use serde_json::{Value, json};
use toolwright::testing::{Emulator, ToolErrors, Turn};

use crate::raw::*;

#[tokio::test]
async fn the_cycle_has_the_recorded_shape() {
    let emulator = script_emulator(TWO_PAUSES).await;
    let (replies, _) = finish(&emulator, opening()).await;
    let [first, pause, last] = &replies[..] else { panic!("{replies:?}") };

    assert_eq!(types(&first["content"]), ["server_tool_use", "tool_use"]);
    let caller = json!({"type": "code_execution_20260120", "tool_id": first["content"][0]["id"]});
    assert_eq!(first["content"][1]["caller"], caller);
    assert!(first["usage"]["input_tokens"].as_u64() > Some(0));

    assert_eq!(types(&pause["content"]), ["tool_use"]);
    assert_eq!(pause["container"]["id"], first["container"]["id"]);
    let searches = json!({"web_search_requests": 0, "web_fetch_requests": 0});
    assert_eq!(
        pause["usage"],
        json!({"input_tokens": 0, "output_tokens": 0, "server_tool_use": searches})
    );

    assert_eq!(types(&last["content"]), ["code_execution_tool_result", "text"]);
    assert_eq!((final_text(last), last.get("container")), ("4\n", None));
    let calls: Vec<_> = emulator
        .calls()
        .into_iter()
        .map(|call| (call.input, call.output, call.from_script))
        .collect();
    assert_eq!(calls, [(json!({"n": 1}), "2".into(), true), (json!({"n": 2}), "4".into(), true)]);
}

#[tokio::test]
async fn a_gather_is_one_pause() {
    let code = "import asyncio\nprint(await asyncio.gather(*(double({'n': n}) for n in range(3))))";
    let (replies, _) = finish(&script_emulator(code).await, opening()).await;
    assert_eq!(
        types(&replies[0]["content"]),
        ["server_tool_use", "tool_use", "tool_use", "tool_use"]
    );
    assert_eq!(final_text(&replies[1]), "['0', '2', '4']\n");
}

#[tokio::test]
async fn scripts_may_mix_await_run_and_keywords() {
    let code = "import asyncio\nasync def main():\n    print(await double(n=2))\nprint(await double({'n': 1}))\nasyncio.run(main())";
    assert_eq!(answer(&script_emulator(code).await, opening()).await, "2\n4\n");
}

#[tokio::test]
async fn a_crash_is_a_result_and_a_direct_tool_is_not_defined() {
    let reply = accepted(&script_emulator("print('a')\nawait lookup({})").await, &opening()).await;
    let result = &reply["content"][1]["content"];
    assert_eq!((&result["stdout"], &result["return_code"]), (&json!("a\n"), &json!(1)));
    assert!(final_text(&reply).contains("NameError"), "{reply}");
    assert!(reply["container"]["id"].is_string());
}

#[tokio::test]
async fn a_tool_error_is_raised_or_returned() {
    let code = "try:\n    print('returned', await double({'n': 1}))\nexcept Exception as error:\n    print('raised', error)";
    for (errors, expected) in
        [(ToolErrors::Raised, "raised 2\n"), (ToolErrors::Returned, "returned 2\n")]
    {
        let emulator = script_emulator(code).await;
        let mut body = step(emulator.tool_errors(errors), &opening()).await;
        body["messages"][2]["content"][0]["is_error"] = true.into();
        assert_eq!(answer(&emulator, body).await, expected);
    }
}

fn set_then_read() -> [Turn; 4] {
    [
        Turn::script("x = await double({'n': 4})"),
        Turn::text("Set"),
        Turn::script("print(x)"),
        echo_stdout(),
    ]
}

#[tokio::test]
async fn variables_live_in_their_container() {
    let emulator = Emulator::start(set_then_read()).await.unwrap();
    let (_, follow_up) = finish(&emulator, opening()).await;
    assert_eq!(answer(&emulator, follow_up.clone()).await, "8\n");
    assert!(
        answer(&emulator, with(follow_up, json!({"container": null}))).await.contains("NameError")
    );
}

#[tokio::test]
async fn a_resent_continuation_does_not_advance_the_script() {
    let emulator = script_emulator(TWO_PAUSES).await;
    let mut body = step(&emulator, &opening()).await;
    for expected in ["tool_use", "end_turn"] {
        let reply = accepted(&emulator, &body).await;
        assert_eq!(reply["stop_reason"], expected);
        assert_eq!(accepted(&emulator, &body).await, reply);
        body = next(&body, &reply);
    }
}

#[tokio::test]
async fn another_emulator_takes_over_at_any_step() {
    let (mut body, mut texts) = (opening(), Vec::new());
    for _ in 0..5 {
        let turns = set_then_read()
            .into_iter()
            .take(2)
            .chain([Turn::script(format!("{TWO_PAUSES}\nprint(x)")), echo_stdout()]);
        let reply = accepted(&Emulator::start(turns).await.unwrap(), &body).await;
        texts.extend((reply["stop_reason"] == "end_turn").then(|| final_text(&reply).to_owned()));
        body = next(&body, &reply);
    }
    assert_eq!(texts, ["Set", "4\n8\n"]);
}

#[tokio::test]
async fn a_script_that_cannot_be_restored_says_so() {
    let code = "import os\nawait double({'n': 1, 'salt': os.urandom(8).hex()})";
    let body = step(&script_emulator(code).await, &opening()).await;
    let (status, error) = post(&script_emulator(code).await, &body).await;
    assert!(status == 400 && message(&error).contains("deterministic"), "{error}");
}

#[tokio::test]
async fn conversations_interleave_beyond_the_cap_on_processes() {
    let script = Turn::from_fn(|seen| {
        Turn::script(format!("print(await double({{'n': {}}}))", seen.prompt()))
    });
    let emulator = Emulator::start([script, echo_stdout()]).await.unwrap();
    let mut paused: Vec<Value> = Vec::new();
    for n in 0..66 {
        let body =
            with(opening(), json!({"messages": [{"role": "user", "content": n.to_string()}]}));
        paused.push(step(&emulator, &body).await);
    }
    for (n, body) in paused.into_iter().enumerate().rev() {
        assert_eq!(answer(&emulator, body).await, format!("{}\n", n * 2));
    }
}

#[tokio::test]
async fn a_direct_call_holds_back_the_script_beside_it() {
    let both = Turn::script(TWO_PAUSES).and(Turn::call("lookup", json!({"n": 5})));
    let (replies, _) =
        finish(&Emulator::start([both, echo_stdout()]).await.unwrap(), opening()).await;
    let names: Vec<_> = replies[..3]
        .iter()
        .map(|reply| &reply["content"].as_array().unwrap().last().unwrap()["name"])
        .collect();
    assert_eq!(names, ["lookup", "double", "double"]);
    assert_eq!(final_text(&replies[3]), "4\n");
}

#[tokio::test]
async fn a_script_goes_to_run_python_where_that_is_offered() {
    let report =
        Turn::reply(|seen| format!("{:?}", (seen.stdout(), seen.stderr(), seen.return_code())));
    let emulator = Emulator::start([Turn::script("print(1)"), report]).await.unwrap();
    let mut body = step(&emulator, &with(opening(), json!({"tools": [tool("run_python")]}))).await;
    assert_eq!(body["messages"][1]["content"][0]["input"], json!({"code": "print(1)"}));
    body["messages"][2]["content"][0]["content"] = "1\n\n[stderr]\noops\n[return code 3]".into();
    assert_eq!(answer(&emulator, body).await, r#"("1\n", "oops", 3)"#);

    let (_, error) = post(&emulator, &with(opening(), json!({"tools": []}))).await;
    assert!(message(&error).contains("no way to run one"), "{error}");
}
