//! Tools that record what happens to them, and an emulator to run them against.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

pub use serde_json::{Value, json};
use tokio::sync::Barrier;
use toolwright::state::Given;
pub use toolwright::testing::{Emulator, Fault, Turn};
pub use toolwright::*;

pub const MODEL: &str = "claude-opus-5";

pub struct Probe {
    log: Mutex<Vec<String>>,
    inside: AtomicUsize,
    pub most_inside: AtomicUsize,
    trio: Barrier,
}

impl Probe {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            log: Mutex::default(),
            inside: 0.into(),
            most_inside: 0.into(),
            trio: Barrier::new(3),
        })
    }

    pub fn note(&self, entry: String) {
        self.log.lock().unwrap().push(entry);
    }

    pub fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    pub async fn until_logged(&self, entries: usize) {
        until(|| self.log().len() >= entries).await;
    }

    async fn visit(&self) {
        self.most_inside.fetch_max(self.inside.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_millis(5)).await;
        self.inside.fetch_sub(1, SeqCst);
    }
}

/// Double a number.
#[tool(programmatic, direct)]
pub async fn double(#[state] probe: &Probe, n: i64) -> i64 {
    probe.note(format!("double {n}"));
    n * 2
}

/// Return only once three calls are here.
#[tool(programmatic, direct)]
async fn meet(#[state] probe: &Probe) -> &'static str {
    probe.trio.wait().await;
    "met"
}

/// Stay a moment.
#[tool(programmatic, direct)]
async fn visit(#[state] probe: &Probe) {
    probe.visit().await;
}

/// Stay a moment, two at a time.
#[tool(concurrency = 2)]
async fn visit_in_pairs(#[state] probe: &Probe) {
    probe.visit().await;
}

/// Refund money.
#[tool(programmatic, direct, approval)]
pub async fn refund(#[state] probe: &Probe, cents: u32) -> String {
    probe.note(format!("refund {cents}"));
    format!("refunded {cents}")
}

/// Never return.
#[tool(programmatic, direct)]
pub async fn hang(#[state] probe: &Probe) {
    probe.note("hang".into());
    std::future::pending().await
}

/// Never return the first time.
#[tool(idempotent)]
async fn hang_once(#[state] probe: &Probe) -> &'static str {
    let is_first = !probe.log().contains(&"hang_once".to_owned());
    probe.note("hang_once".into());
    if is_first { std::future::pending().await } else { "second time" }
}

/// Overrun a timeout.
#[tool(timeout = "10ms")]
async fn overrun() {
    std::future::pending().await
}

/// Fail.
#[tool(programmatic, direct)]
pub async fn fail() -> anyhow::Result<u8> {
    Err(anyhow::anyhow!("password=hunter2").context("the database is down"))
}

/// Panic.
#[tool(programmatic, direct)]
async fn explode() -> u8 {
    panic!("password=hunter2")
}

/// Return so many bytes.
#[tool(programmatic, direct)]
async fn fill(bytes: usize) -> String {
    "x".repeat(bytes)
}

/// For scripts only.
#[tool(programmatic)]
async fn scripts_only(#[state] probe: &Probe) {
    probe.note("scripts_only".into());
}

pub static TOOLS: Tools<Probe> = tools![
    double,
    meet,
    visit,
    visit_in_pairs,
    refund,
    hang,
    hang_once,
    overrun,
    fail,
    explode,
    fill,
    scripts_only
];

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Messages,
    Responses,
    Chat,
}

impl Api {
    pub fn client(self, url: &str) -> ClientBuilder {
        let builder = match self {
            Self::Messages => Client::builder(),
            Self::Responses => Client::openai(),
            Self::Chat => Client::openai_compatible(url),
        };
        builder.api_key("secret-key").base_url(url).retry_delay(Duration::from_millis(1))
    }

    /// Hosted, where there is such a one.
    pub fn sandbox(self) -> Sandbox {
        static LOCAL: LazyLock<Sandbox> = LazyLock::new(|| {
            // These tests write their own scripts, and are not about confinement.
            let unconfined = Sandbox::local().launcher(["env"]).replay(true);
            if cfg!(confines) { Sandbox::local() } else { unconfined }.into()
        });
        if self == Self::Chat { LOCAL.clone() } else { Sandbox::hosted() }
    }
}

pub struct Bench {
    pub emulator: Emulator,
    pub probe: Arc<Probe>,
    pub api: Api,
}

impl Bench {
    pub async fn new(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::on(Api::Messages, turns).await
    }

    pub async fn on(api: Api, turns: impl IntoIterator<Item = Turn>) -> Self {
        Self { emulator: Emulator::start(turns).await.unwrap(), probe: Probe::new(), api }
    }

    /// Without tools.
    pub fn bare(&self) -> AgentBuilder {
        let client = match self.api {
            Api::Messages => self.emulator.client(),
            Api::Responses => self.emulator.responses_client(),
            Api::Chat => self.emulator.chat_client(),
        };
        Agent::builder(client, MODEL).sandbox(self.api.sandbox())
    }

    pub fn builder(&self) -> AgentBuilder<Probe, Given> {
        let builder = self.bare().tools(&TOOLS).state(self.probe.clone());
        match self.api {
            Api::Messages => builder.server_tool(ServerTool::web_search()),
            _ => builder,
        }
    }

    pub fn agent(&self) -> Agent {
        self.builder().build().unwrap()
    }

    /// The text of the answer of an agent with default settings.
    pub async fn answer(&self) -> String {
        self.agent().run("Go").await.unwrap().text().to_owned()
    }
}

/// Every test also checks that no rule of the API was broken.
impl Drop for Bench {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.emulator.breaches(), [""; 0]);
        }
    }
}

/// Repeats the results of direct calls, with `|` between them.
pub fn echo() -> Turn {
    Turn::reply(|seen| {
        seen.results().into_iter().map(|call| call.output).collect::<Vec<_>>().join("|")
    })
}

/// Repeats what the script printed.
pub fn printed() -> Turn {
    Turn::reply(|seen| format!("{}{}", seen.stdout(), seen.stderr()).trim().to_owned())
}

pub fn call(name: &str) -> Turn {
    Turn::call(name, json!({}))
}

pub fn doubling(n: i64) -> Turn {
    Turn::call("double", json!({ "n": n }))
}

pub fn sum_script(calls: usize) -> Turn {
    Turn::script(format!(
        "total = 0\nfor n in range({calls}):\n    total += int(await double({{'n': n}}))\nprint(total)"
    ))
}

pub fn messages(conversation: &Conversation) -> Vec<Value> {
    serde_json::from_str(&conversation.messages_json()).unwrap()
}

/// As another process would get it.
pub fn stored(conversation: &Conversation) -> Conversation {
    serde_json::from_value(serde_json::to_value(conversation).unwrap()).unwrap()
}

pub async fn watch(run: Run<'_>) -> (Vec<Event>, Result<Answer, RunError>) {
    let (mut stream, mut events) = (run.events(), Vec::new());
    while let Some(event) = stream.next().await {
        events.push(event);
    }
    (events, stream.finish().await)
}

/// Drops the run once the tools have logged so many entries.
pub async fn interrupt(run: Run<'_>, probe: &Probe, entries: usize) {
    tokio::select! {
        outcome = run => panic!("the run ended: {outcome:?}"),
        () = probe.until_logged(entries) => {}
    }
}

pub fn api_error(error: &RunError) -> &ApiError {
    let Reason::Api(error) = error.reason() else { panic!("not an API error: {error}") };
    error
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// Waits for something that is bound to happen, and fails in place of hanging if it does not.
pub async fn until(has_happened: impl Fn() -> bool) {
    let began = std::time::Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(60), "it did not happen");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Moves the runtime's clock on at once, so that no test races it.
pub async fn let_pass(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

pub fn reply(stop_reason: &str, content: Value) -> Reply {
    let reply = json!({ "stop_reason": stop_reason, "content": content });
    Reply::from_json(reply.to_string().as_bytes()).unwrap()
}

pub fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn call_block(id: &str, name: &str, input: Value) -> Value {
    json!({ "type": "tool_use", "id": id, "name": name, "input": input })
}

pub fn refunding(cents: u32) -> Turn {
    Turn::call("refund", json!({ "cents": cents }))
}

pub fn first_pending(conversation: &Conversation) -> Call {
    conversation.pending_calls().next().unwrap().clone()
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "{part:?} is in {text:?}");
}
