//! `strict` yields the subset of JSON Schema that the API accepts.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use toolwright::{RuntimeTool, Tools, tool, tools};

use crate::corpus::{Filter, Person, Tree};
use crate::support::{call, problem, schema};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(tag = "by")]
pub enum Delivery {
    Post,
    Courier { _address: std::net::IpAddr },
}

/// Order.
#[tool(strict)]
pub async fn order(
    /// How many.
    #[arg(range(max = 9))]
    count: u32,
    #[arg(pattern = r"\bx")] _code: Option<String>,
    _delivery: Option<Delivery>,
    _filter: Option<Filter>,
    _people: Option<Vec<Person>>,
) -> u32 {
    count
}

#[tokio::test]
async fn limits_move_into_the_description_and_are_still_enforced() {
    let tools = tools![order];
    let properties = &schema(&tools)["properties"];
    assert_eq!(
        properties["count"],
        json!({"type": "integer", "description": "How many. (maximum: 9, minimum: 0)"})
    );
    assert_eq!(
        properties["_code"],
        json!({"type": "string", "description": r#"(pattern: "\\bx")"#})
    );
    assert_eq!(
        properties["_delivery"]["anyOf"][1]["properties"]["_address"]["description"],
        r#"(format: "ip")"#
    );
    assert_eq!(properties["_people"]["items"]["properties"]["hired"]["format"], "date");
    assert_eq!(call(&tools, json!({"count": 9})).await.unwrap(), "9");
    assert!(call(&tools, json!({"count": 10})).await.unwrap_err().contains("at most 9"));
}

#[test]
fn what_the_subset_cannot_express_is_named() {
    macro_rules! problem_with {
        ($ty:ty) => {{
            /// Take.
            #[tool(strict)]
            async fn take(_value: Vec<$ty>) {}
            problem(&tools![take])
        }};
    }
    assert!(problem_with!(HashMap<String, u8>).starts_with("tool `take`: `_value[]` is a map"));
    assert!(problem_with!((u8, u8)).starts_with("tool `take`: `_value[]` is a tuple"));
    assert!(problem_with!(Value).starts_with("tool `take`: `_value[]` is any JSON value"));
    assert!(problem_with!(Tree).starts_with("tool `take`: `_value[].children[]` is recursive"));
}

#[test]
fn the_limits_count_across_the_whole_request() {
    let set = |count: usize, property: Option<Value>, required: bool| -> Tools {
        let properties: Map<_, _> =
            property.map(|property| ("a".to_owned(), property)).into_iter().collect();
        let schema = json!({"properties": properties, "required": if required { vec!["a"] } else { vec![] }});
        let tool = |n| {
            RuntimeTool::new(format!("t{n}"), "Do.", schema.clone(), |_, _| async { Ok("") })
                .strict()
        };
        (0..count).map(tool).collect()
    };
    set(20, None, false).check().unwrap();
    assert!(
        problem(&set(21, None, false))
            .contains("20 strict tools in the strict schemas of a request, and `t20`")
    );

    let union = json!({"type": ["string", "integer"]});
    set(16, Some(union.clone()), true).check().unwrap();
    assert!(problem(&set(17, Some(union), true)).contains("16 parameters with a union type"));

    let two_optional = json!({"type": "object", "properties": {"b": {"type": "string"}}});
    set(12, Some(two_optional.clone()), false).check().unwrap();
    assert!(problem(&set(13, Some(two_optional), false)).contains("24 optional parameters"));
}
