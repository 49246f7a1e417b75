use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;
use toolwright::testing::{Emulator, Harness, Turn};
use toolwright::{Agent, Sandbox, Tools, tool, tools};

use crate::shop::{SHOP, Shop, agent};

/// Never returns.
#[tool(programmatic, timeout = "10ms")]
async fn hang() {
    std::future::pending().await
}

/// Panics.
#[tool]
fn explode() {
    panic!("a secret");
}

static TROUBLE: Tools = tools![hang, explode];

fn shop() -> Harness {
    Harness::with_state(&SHOP, Shop::default())
}

#[tokio::test]
async fn a_call_gives_what_the_model_would_read() {
    assert_eq!(shop().call("price", json!({"item": "tea"})).await.unwrap(), "300");
    for (harness, name, input, expected) in [
        (shop(), "price", json!({"item": "unicorn"}), "no such item"),
        (shop(), "price", json!({"itme": "tea"}), "itme"),
        (shop(), "prize", json!({}), "prize"),
        (Harness::new(&TROUBLE), "hang", json!({}), "outcome is unknown"),
    ] {
        let error = harness.call(name, input).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let error = Harness::new(&TROUBLE).call("explode", json!({})).await.unwrap_err();
    assert!(!error.to_string().contains("secret"), "{error}");
}

#[tokio::test]
async fn shared_state_shows_what_a_call_did() {
    let shop = Arc::new(Shop::default());
    Harness::with_state(&SHOP, shop.clone()).call("refund", json!({"cents": 5})).await.unwrap();
    assert_eq!(shop.refunded.load(Ordering::SeqCst), 5);
}

#[tokio::test]
async fn a_script_reports_its_output_and_its_calls() {
    let code = "import asyncio
print(await asyncio.gather(price({'item': 'tea'}), price({'item': 'milk'})))
try:
    await price({'item': 'unicorn'})
except Exception as error:
    print(error)";
    let run = shop().script(code).await.unwrap();
    assert_eq!(run.stdout, "['300', '400']\nno such item\n");
    let calls: Vec<_> = run.calls.iter().map(|call| (&*call.output, call.is_error)).collect();
    assert_eq!(calls, [("300", false), ("400", false), ("no such item", true)]);
    assert_eq!((&*run.calls[1].name, &run.calls[1].input), ("price", &json!({"item": "milk"})));
}

#[tokio::test]
async fn a_script_that_fails_is_an_error_with_its_traceback() {
    let error =
        shop().script("print('so far')\nawait refund({'cents': 1})").await.unwrap_err().to_string();
    assert!(error.contains("so far") && error.contains("NameError"), "{error}");
}

#[tokio::test]
async fn a_bad_set_fails_on_first_use() {
    let twice = TROUBLE.clone().with(&TROUBLE);
    let error = Harness::new(&twice).script("pass").await.unwrap_err();
    assert!(error.to_string().contains("two tools have this name"), "{error}");
}

#[tokio::test]
async fn an_agent_runs_on_a_scripted_model() {
    let turns =
        [Turn::script("print(await price({'item': 'tea'}))"), Turn::reply(|seen| seen.stdout())];
    let emulator = Emulator::start(turns).await.unwrap();
    assert_eq!(agent(emulator.client(), 7).run("Tea?").await.unwrap().text().trim(), "307");
    let [call] = &emulator.calls()[..] else { panic!("{:?}", emulator.calls()) };
    assert_eq!((&*call.name, &call.input), ("price", &json!({"item": "tea"})));
}

#[tokio::test]
#[cfg_attr(not(confines), ignore = "needs Landlock")]
async fn the_same_turns_are_seen_alike_in_both_sandboxes() {
    let failing = "import sys\nprint(await price({'item': 'tea'}))\nprint('odd', file=sys.stderr)\nsys.exit(3)";
    for (code, expected) in [(failing, r#"("300\n", "odd\n", 3)"#), ("pass", r#"("", "", 0)"#)] {
        let report =
            Turn::reply(|seen| format!("{:?}", (seen.stdout(), seen.stderr(), seen.return_code())));
        let emulator = Emulator::start([Turn::script(code), report]).await.unwrap();
        for sandbox in [Sandbox::hosted(), Sandbox::local().into()] {
            let builder = Agent::builder(emulator.client(), "claude-opus-5-5").sandbox(sandbox);
            let agent = builder.tools(&SHOP).state(Shop::default()).build().unwrap();
            assert_eq!(agent.run("Go").await.unwrap().text(), expected);
        }
    }
}
