//! The functions that `#[tool]` takes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolwright::{Tools, tool, tools};

use crate::support::{call, definition, definitions, description, invoke, schema};

pub struct Db {
    pub members: Vec<String>,
}

/// List the members of a department.
#[tool(programmatic, output = "JSON array of <id,name>")]
pub async fn get_team_members(
    #[state] db: &Db,
    /// Department name, such as "engineering".
    department: &str,
    limit: Option<u32>,
) -> anyhow::Result<Vec<(usize, String)>> {
    anyhow::ensure!(department == "engineering", "no department is called {department}");
    Ok(db.members.iter().cloned().enumerate().take(limit.unwrap_or(10) as usize).collect())
}

static TEAM: Tools<Db> = tools![get_team_members];

pub fn db() -> Db {
    Db { members: vec!["Ada".into(), "Grace".into()] }
}

#[test]
fn the_definition_has_exactly_these_bytes() {
    let expected = concat!(
        r#"[{"name":"get_team_members","description":"List the members of a department.\n\n"#,
        r#"Returns JSON text: JSON array of <id,name>\nA failure gives text that starts with \"Error: \".","#,
        r#""input_schema":{"type":"object","properties":{"#,
        r#""department":{"type":"string","description":"Department name, such as \"engineering\"."},"#,
        r#""limit":{"type":"integer","minimum":0}},"required":["department"],"additionalProperties":false},"#,
        r#""allowed_callers":["code_execution_20260120"]}]"#,
    );
    assert_eq!(TEAM.to_json().unwrap(), expected);
}

#[tokio::test]
async fn it_is_called_with_its_state_and_stays_a_function() {
    let invoker = TEAM.invoker_with(db()).unwrap();
    let result =
        invoke(&invoker, "get_team_members", json!({"department": "engineering", "limit": 1}))
            .await;
    assert_eq!(result.unwrap(), r#"[[0,"Ada"]]"#);
    assert_eq!(get_team_members(&db(), "engineering", None).await.unwrap().len(), 2);
    assert_eq!(
        invoke(&invoker, "nothing", "{}").await.unwrap_err(),
        r#"there is no tool named "nothing""#
    );
}

#[tokio::test]
async fn a_plain_function_runs_off_the_async_thread() {
    /// Name the thread.
    #[tool]
    fn which_thread() -> String {
        format!("{:?}", std::thread::current().id())
    }
    assert_ne!(call(&tools![which_thread], "{}").await.unwrap(), which_thread());
    assert_eq!(
        schema(&tools![which_thread]),
        json!({"type": "object", "properties": {}, "additionalProperties": false})
    );
}

#[tokio::test]
async fn the_panic_of_a_plain_function_reaches_its_caller() {
    /// Panic.
    #[tool]
    fn explode() {
        panic!("on purpose");
    }
    let panic =
        tokio::spawn(async { call(&tools![explode], "{}").await }).await.unwrap_err().into_panic();
    assert_eq!(panic.downcast_ref(), Some(&"on purpose"));
}

#[tokio::test]
async fn borrowed_parameters_are_lent() {
    /// Show the arguments.
    #[tool]
    async fn show(
        text: &str,
        ids: &[u8],
        path: &Path,
        note: Option<&str>,
        more: Option<&[bool]>,
        cow: Cow<'_, str>,
    ) -> String {
        format!("{text} {ids:?} {} {note:?} {more:?} {cow}", path.display())
    }
    let arguments =
        json!({"text": "a\"\né", "ids": [1, 2], "path": "/a b", "note": "\\", "cow": "c"});
    assert_eq!(
        call(&tools![show], arguments).await.unwrap(),
        "a\"\né [1, 2] /a b Some(\"\\\\\") None c"
    );
    assert_eq!(schema(&tools![show])["required"], json!(["text", "ids", "path", "cow"]));
}

#[tokio::test]
async fn a_result_may_borrow_from_the_state_or_an_argument() {
    /// The first member, or the fallback.
    #[tool]
    async fn first<'a>(#[state] db: &'a Db, fallback: &'a str) -> Result<&'a str, &'a str> {
        db.members.first().map(String::as_str).ok_or(fallback)
    }
    /// All members.
    #[tool]
    fn everyone(#[state] db: &Db) -> &[String] {
        &db.members
    }
    let tools: Tools<Db> = tools![first, everyone];
    let invoker = tools.invoker_with(db()).unwrap();
    assert_eq!(invoke(&invoker, "first", json!({"fallback": "x"})).await.unwrap(), "Ada");
    assert_eq!(invoke(&invoker, "everyone", "{}").await.unwrap(), r#"["Ada","Grace"]"#);
}

#[tokio::test]
async fn structured_and_library_types_are_arguments() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(rename_all = "lowercase")]
    enum Unit {
        Celsius,
    }
    /// Show the arguments.
    #[tool]
    async fn show(
        unit: Unit,
        map: BTreeMap<u8, bool>,
        #[arg(rename = "point")] (x, y): (i8, f64),
        any: Value,
        id: uuid::Uuid,
        day: chrono::NaiveDate,
        mut r#type: u8,
    ) -> String {
        r#type += 1;
        format!("{unit:?} {map:?} {x} {y} {any} {id} {day} {}", r#type)
    }
    let id = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    let arguments = json!({"unit": "celsius", "map": {"7": true}, "point": [-1, 0.5], "any": [null], "id": id, "day": "2026-02-28", "type": 1});
    let expected = format!("Celsius {{7: true}} -1 0.5 [null] {id} 2026-02-28 2");
    assert_eq!(call(&tools![show], arguments).await.unwrap(), expected);
    assert_eq!(
        schema(&tools![show])["properties"]["day"],
        json!({"type": "string", "format": "date"})
    );
}

#[tokio::test]
async fn aliases_behave_like_what_they_name() {
    type Maybe = Option<String>;
    type Text = String;
    type Outcome = Result<Text, std::fmt::Error>;
    /// Greet.
    #[tool]
    async fn greet(name: Maybe) -> Outcome {
        name.ok_or(std::fmt::Error)
    }
    assert_eq!(schema(&tools![greet])["properties"], json!({"name": {"type": "string"}}));
    assert_eq!(call(&tools![greet], json!({"name": "Ada"})).await.unwrap(), "Ada");
    assert_eq!(call(&tools![greet], "{}").await.unwrap_err(), std::fmt::Error.to_string());
}

#[tokio::test]
async fn one_struct_can_be_the_whole_input() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(rename_all = "camelCase")]
    struct Query {
        search_text: String,
        #[serde(default)]
        page_size: u8,
    }
    /// Search.
    #[tool]
    async fn search(#[input] Query { search_text, page_size }: Query) -> String {
        format!("{search_text} {page_size}")
    }
    let tools = tools![search];
    assert_eq!(schema(&tools)["required"], json!(["searchText"]));
    assert_eq!(call(&tools, json!({"searchText": "a"})).await.unwrap(), "a 0");
    assert_eq!(call(&tools, json!({"searchText": "a", "pageSize": "5"})).await.unwrap(), "a 5");
    assert_eq!(
        call(&tools, json!({"searchText": "a", "page_size": 5})).await.unwrap_err(),
        "unknown argument `page_size`; the valid names are `pageSize`, `searchText`"
    );
}

mod elsewhere {
    /// Lives in another module.
    #[toolwright::tool]
    pub async fn imported() {}

    /// Listed by its path.
    #[toolwright::tool]
    pub(crate) async fn by_path() {}
}

macro_rules! constant_tool {
    ($function:ident, $name:literal, $ty:ty, $result:ty, $docs:expr) => {
        #[doc = $docs]
        #[tool(name = $name)]
        async fn $function(value: $ty) -> $result {
            value.into()
        }
    };
}

macro_rules! listed {
    ($($tool:path),*) => { tools![$($tool),*] };
}

constant_tool!(made, "made-by-macro", &str, String, concat!("Made by ", "a macro."));

#[tokio::test]
async fn tools_come_from_modules_macros_and_cfg_in_the_listed_order() {
    use elsewhere::imported as renamed;
    /// Never compiled.
    #[tool]
    #[cfg(any())]
    async fn absent(value: Missing) {}

    let tools: Tools = tools![
        renamed,
        #[cfg(any())]
        absent,
        made,
        #[cfg(test)]
        elsewhere::by_path
    ];
    let names: Vec<_> = definitions(&tools).iter().map(|tool| tool["name"].clone()).collect();
    assert_eq!(names, ["imported", "made-by-macro", "by_path"]);
    assert_eq!(call(&listed![made], json!({"value": "x"})).await.unwrap(), "x");
    assert!(description(&tools![made]).starts_with("Made by a macro.\n"));
}

#[test]
fn docs_keep_blank_lines_and_indentation_and_may_come_from_a_file() {
    /// First.
    ///
    /// - item
    ///   continued
    #[tool]
    async fn lines() {}
    /**
     * Block.
     *
     * Second.
     */
    #[tool]
    async fn block() {}
    #[doc = include_str!("included.md")]
    #[tool]
    async fn included() {}

    assert!(description(&tools![lines]).starts_with("First.\n\n- item\n  continued\n\nReturns"));
    assert!(description(&tools![block]).starts_with("Block.\n\nSecond.\n\nReturns"));
    assert!(
        description(&tools![included])
            .starts_with("From a file.\n\n- item\n  continued\n\nReturns")
    );
}

#[test]
fn options_reach_the_definition() {
    const SLOW: Duration = Duration::from_secs(90);
    /// For Rust readers.
    #[tool(name = "both", description = "For the model.", programmatic, direct, defer_loading, example = {"n": 1})]
    #[allow(unused_variables)]
    async fn first(n: u8) {}
    /// Guarded.
    #[tool(strict, approval, idempotent, timeout = SLOW, concurrency = 2, example = json!({}), example = {})]
    async fn second() {}

    let first = definition(&tools![first]);
    assert_eq!(first["name"], "both");
    assert!(first["description"].as_str().unwrap().starts_with("For the model.\n"));
    assert_eq!(first["allowed_callers"], json!(["direct", "code_execution_20260120"]));
    assert_eq!(
        (&first["defer_loading"], &first["input_examples"]),
        (&json!(true), &json!([{"n": 1}]))
    );
    let second = definition(&tools![second]);
    assert_eq!((&second["strict"], &second["input_examples"]), (&json!(true), &json!([{}, {}])));
    assert_eq!(second.get("allowed_callers"), None);
}
