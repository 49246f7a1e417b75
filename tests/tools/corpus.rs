//! Types that cover serde's representations, and a tool for each that returns what it is given.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolwright::{Tools, tool, tools};

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Filter {
    #[schemars(length(max = 3))]
    tags: Vec<String>,
    #[serde(default = "ten")]
    #[schemars(range(min = 1, max = 100))]
    limit: u32,
    #[serde(default = "two")]
    depth: Option<u8>,
    note: Option<String>,
}

fn ten() -> u32 {
    10
}

fn two() -> Option<u8> {
    Some(2)
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Admin,
    Member,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Shape {
    Circle { radius: f64 },
    Box { size: (u16, u16) },
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub enum Body {
    Text(String),
    Count(i8),
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Event {
    at: u32,
    #[serde(flatten)]
    shape: Shape,
    #[serde(flatten)]
    body: Body,
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Tree {
    name: String,
    children: Vec<Tree>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Person {
    id: u64,
    /// As on the payslip.
    full_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    email: Option<String>,
    role: Option<Role>,
    #[serde(skip)]
    _password: String,
    #[serde(rename(serialize = "start-date"))]
    hired: chrono::NaiveDate,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "op", content = "of")]
pub enum Expression {
    Zero,
    Number(i32),
    Sum(Vec<Expression>),
    Not(Option<Box<Expression>>),
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub enum Command {
    /// Do nothing.
    Wait,
    Stop,
    Move(i16, i16),
    Say {
        text: String,
        loud: Option<bool>,
    },
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Loose {
    Flag(bool),
    Number(i64),
    Names(Vec<String>),
    Filter(Filter),
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sundry {
    format: char,
    title: [u8; 2],
    properties: BTreeMap<u8, Role>,
    items: BTreeSet<i8>,
    id: uuid::Uuid,
    span: std::ops::Range<usize>,
    nothing: (),
    extra: Value,
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Labelled {
    #[serde(flatten)]
    filter: Filter,
    #[serde(flatten)]
    labels: BTreeMap<String, bool>,
}

macro_rules! corpus {
    ($($name:ident: $ty:ty, $caller:ident;)*) => {
        $(
            /// Return the value.
            #[tool($caller)]
            async fn $name(value: $ty) -> $ty {
                value
            }
        )*
        pub static CORPUS: Tools = tools![$($name),*];
    };
}

corpus! {
    filters: Vec<Filter>, programmatic;
    shapes: BTreeMap<String, Shape>, programmatic;
    event: Option<Event>, programmatic;
    people: Vec<Person>, programmatic;
    commands: Vec<Command>, programmatic;
    loose: (Loose, Loose), programmatic;
    sundry: Sundry, programmatic;
    labelled: Labelled, programmatic;
    grid: Vec<Vec<Option<f32>>>, programmatic;
    forest: Vec<Tree>, direct;
    expression: Expression, direct;
}
