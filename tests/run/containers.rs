//! A container is reused while it lives, and its end is told.

use crate::support::*;

fn expiries(events: &[Event]) -> usize {
    events.iter().filter(|event| matches!(event, Event::ContainerExpired { .. })).count()
}

async fn after_one_question() -> (Bench, Conversation) {
    let bench = Bench::new([
        Turn::script("kept = 7"),
        Turn::text("Set"),
        Turn::script("print(kept)"),
        printed(),
    ])
    .await;
    let conversation = bench.agent().run("Set it").await.unwrap().into_conversation();
    (bench, conversation)
}

#[tokio::test]
async fn a_follow_up_finds_its_variables() {
    let (bench, mut conversation) = after_one_question().await;
    let (events, answer) = watch(bench.agent().ask(&mut conversation, "Print it")).await;
    assert_eq!((answer.unwrap().text(), expiries(&events)), ("7", 0));
}

#[tokio::test]
async fn a_dead_container_is_replaced_when_nothing_is_pending() {
    for is_bare_500 in [false, true] {
        let (bench, mut conversation) = after_one_question().await;
        let old = conversation.container().unwrap().to_owned();
        if is_bare_500 {
            let old = old.clone();
            bench
                .emulator
                .fail_when(move |_, body| (body["container"] == *old).then(|| Fault::status(500)));
        }
        bench.emulator.expire_containers();
        let (events, answer) = watch(bench.agent().ask(&mut conversation, "Print it")).await;
        assert_has(answer.unwrap().text(), "NameError");
        assert_eq!(expiries(&events), 1);
        assert_ne!(conversation.container(), Some(&*old));
    }
}

#[tokio::test]
async fn an_outage_does_not_cost_the_container() {
    let (bench, mut conversation) = after_one_question().await;
    bench.emulator.fail_when(|_, _| Some(Fault::status(500)));
    assert_eq!(
        bench.agent().ask(&mut conversation, "Print it").await.unwrap_err().summary().requests,
        6
    );
    bench.emulator.fail_when(|_, _| None);
    assert_eq!(bench.agent().resume(&mut conversation).await.unwrap().text(), "7");
}

#[tokio::test]
async fn a_container_that_dies_under_a_script_is_a_typed_error() {
    let bench = Bench::new([sum_script(2), Turn::text("Fresh"), Turn::text("Fresh")]).await;
    bench.emulator.fail_next(Fault::dead_container());
    let error = bench.agent().run("Go").await.unwrap_err();
    assert!(matches!(error.reason(), Reason::ContainerLost(_)), "{error}");
    let mut conversation = error.into_conversation();
    conversation.abandon();
    assert_has(conversation.messages_json(), "may have taken effect");
    assert_eq!(bench.agent().ask(&mut conversation, "Again").await.unwrap().text(), "Fresh");
    assert_eq!(bench.probe.log(), ["double 0"]);
}
