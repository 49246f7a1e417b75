//! State, its parts, methods, and the context of a call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;
use toolwright::{CallContext, Caller, Output, Provides, Tools, force, tool, tools};

use crate::signatures::{Db, db, get_team_members};
use crate::support::{invoke, schema};

trait Clock: Send + Sync {
    fn hour(&self) -> u8;
}

impl Clock for u8 {
    fn hour(&self) -> u8 {
        *self
    }
}

struct App {
    db: Db,
    clock: Box<dyn Clock>,
    visits: AtomicU32,
}

impl Provides<Db> for App {
    fn provide(&self) -> &Db {
        &self.db
    }
}

impl Provides<dyn Clock> for App {
    fn provide(&self) -> &(dyn Clock + 'static) {
        &*self.clock
    }
}

impl App {
    const TOOLS: fn() -> Tools<Self> = || tools![Self::visit, <Db>::size, report, get_team_members];

    /// Count a visit.
    #[tool]
    async fn visit(&self, by: u32) -> u32 {
        self.visits.fetch_add(by, Ordering::Relaxed) + by
    }
}

impl Db {
    /// Count the members.
    #[tool]
    fn size(&self) -> usize {
        self.members.len()
    }
}

/// Report.
#[tool]
async fn report(#[state] db: &Db, title: String, #[state] clock: &dyn Clock) -> String {
    format!("{title}: {} at {}", db.size(), clock.hour())
}

#[tokio::test]
async fn methods_and_parameters_take_the_state_or_parts_of_it() {
    let app = Arc::new(App { db: db(), clock: Box::new(9), visits: AtomicU32::new(0) });
    let invoker = App::TOOLS().invoker_with(app.clone()).unwrap();
    assert_eq!(invoke(&invoker, "visit", json!({"by": 3})).await.unwrap(), "3");
    assert_eq!(invoke(&invoker, "size", "{}").await.unwrap(), "2");
    assert_eq!(
        invoke(&invoker, "report", json!({"title": "Staff"})).await.unwrap(),
        "Staff: 2 at 9"
    );
    assert_eq!(app.visit(1).await, 4);
    assert_eq!(force!(<App>::visit).name(), "visit");
}

#[tokio::test]
async fn the_context_is_lent_or_copied_and_hidden_from_the_model() {
    /// Who is calling?
    #[tool]
    fn who(#[context] lent: &CallContext, #[context] copy: CallContext) -> String {
        format!("{} {:?} {}", lent.id(), copy.script_id(), lent.deadline() == copy.deadline())
    }
    let tools: Tools = tools![who];
    let context = CallContext::standalone("toolu_1", Caller::Script { id: "srvtoolu_1".into() });
    let output = tools.invoker().unwrap().call_with("who", "{}", context).await;
    assert_eq!(output, Ok(Output::Text(r#"toolu_1 Some("srvtoolu_1") true"#.into())));
    assert_eq!(schema(&tools)["properties"], json!({}));
}

#[tokio::test]
async fn a_method_of_a_generic_type_is_a_tool_once_the_type_is_named() {
    struct Timetable<C>(C);
    impl<C: Clock> Timetable<C> {
        /// Hours until then.
        #[tool]
        async fn hours_until(&self, hour: u8) -> Option<u8> {
            hour.checked_sub(self.0.hour())
        }
    }
    static TOOLS: Tools<Timetable<u8>> = tools![<Timetable<u8>>::hours_until];
    let invoker = TOOLS.invoker_with(Timetable(9)).unwrap();
    assert_eq!(invoke(&invoker, "hours_until", json!({"hour": 12})).await.unwrap(), "3");
}
