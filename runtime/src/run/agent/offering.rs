//! The `tools` array: what the model is offered, given where its scripts run.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::json;

use super::BuildError;
use crate::api::ServerTool;
use crate::api::json::Object;
use crate::run::Call;
use crate::run::dispatch::{Entry, Toolbox};
#[cfg(feature = "local")]
use crate::sandbox::Launcher;
use crate::sandbox::{Kind, Sandbox};
use crate::tool::{DefinitionError, Offer};

const RUN_PYTHON: &str = "run_python";

#[derive(Clone, Default)]
pub(super) struct Inventory {
    pub sets: Vec<Result<Vec<Entry>, DefinitionError>>,
    pub server_tools: Vec<ServerTool>,
    pub sandbox: Sandbox,
}

pub(crate) struct Offering {
    pub toolbox: Arc<Toolbox>,
    #[cfg(feature = "local")]
    pub launcher: Option<Arc<Launcher>>,
    /// Scripts call our tools from Anthropic's sandbox.
    pub(super) is_hosted: bool,
    pub(super) direct_names: HashSet<String>,
    /// Empty if there are no tools.
    pub(super) json: Bytes,
    pub(super) json_with_breakpoint: Bytes,
}

struct Item {
    name: String,
    json: String,
    is_direct: bool,
    is_deferred: bool,
}

impl Inventory {
    pub fn render(&self) -> Result<Offering, BuildError> {
        let sets: Vec<_> =
            self.sets.iter().cloned().collect::<Result<_, _>>().map_err(BuildError::new)?;
        let kind = self.sandbox.prepare().map_err(BuildError::new)?;
        let toolbox =
            Toolbox::new(sets.concat(), matches!(kind, Kind::None)).map_err(BuildError::new)?;
        let is_hosted =
            matches!(kind, Kind::Hosted) && toolbox.tools().any(|tool| tool.programmatic);

        let offered = toolbox.tools().filter(|tool| is_hosted || toolbox.is_direct(tool));
        let mut items: Vec<_> = offered
            .map(|tool| Item {
                name: tool.name.clone(),
                json: tool.definition(if is_hosted { Offer::AsDeclared } else { Offer::Direct }),
                is_direct: toolbox.is_direct(tool),
                is_deferred: tool.defer_loading,
            })
            .collect();
        #[cfg(feature = "local")]
        let launcher = if let Kind::Local(launcher) = kind { Some(launcher) } else { None };
        #[cfg(feature = "local")]
        items.extend(launcher.as_ref().map(|launcher| run_python(&toolbox, launcher)));
        let server_items =
            self.server_items(is_hosted, items.iter().any(|item| item.is_deferred))?;
        items.splice(..0, server_items);

        let mut names = HashSet::new();
        if let Some(item) =
            items.iter().find(|item| !item.name.is_empty() && !names.insert(&item.name))
        {
            return Err(BuildError::new(format_args!(
                "two tools are named `{}`: rename or remove one",
                item.name
            )));
        }
        let json = array(&items);
        // A deferred tool cannot carry a breakpoint.
        if let Some(last) = items.iter_mut().rfind(|item| !item.is_deferred) {
            let mut definition: Object =
                serde_json::from_str(&last.json).map_err(BuildError::new)?;
            if definition.get("cache_control").is_none() {
                definition.set("cache_control", json!({ "type": "ephemeral" }).to_string());
            }
            last.json = definition.to_string();
        }
        Ok(Offering {
            toolbox: Arc::new(toolbox),
            #[cfg(feature = "local")]
            launcher,
            is_hosted,
            json,
            json_with_breakpoint: array(&items),
            direct_names: items
                .into_iter()
                .filter(|item| item.is_direct)
                .map(|item| item.name)
                .collect(),
        })
    }

    /// The user's server tools, and those that our own tools need.
    fn server_items(&self, is_hosted: bool, has_deferred: bool) -> Result<Vec<Item>, BuildError> {
        let mut tools = self.server_tools.clone();
        if let Some(tool) = tools.iter().find(|tool| !tool.0.is_object()) {
            return Err(BuildError::new(format_args!(
                "the server tool {} is not a JSON object",
                tool.0
            )));
        }
        match tools.iter().find(|tool| tool.field("name") == "code_execution") {
            Some(own) if is_hosted && own.field("type") < "code_execution_20260120" => {
                return Err(BuildError::new(
                    "programmatic tools need `code_execution_20260120` or later: remove the older server tool, and that one is added",
                ));
            }
            None if is_hosted => {
                tools.insert(
                    0,
                    ServerTool::raw(
                        json!({ "type": "code_execution_20260120", "name": "code_execution" }),
                    ),
                );
            }
            _ => {}
        }
        if has_deferred
            && !tools.iter().any(|tool| tool.field("type").starts_with("tool_search_tool"))
        {
            tools.push(ServerTool::tool_search());
        }
        let item = |mut tool: ServerTool| {
            // The bytes must not depend on whether some crate turns on `preserve_order`.
            tool.0.sort_all_objects();
            Item {
                name: tool.field("name").to_owned(),
                json: tool.0.to_string(),
                is_direct: true,
                is_deferred: tool.0.get("defer_loading").is_some_and(|deferred| deferred == true),
            }
        };
        Ok(tools.into_iter().map(item).collect())
    }
}

impl Offering {
    pub fn is_local_script(&self, call: &Call) -> bool {
        call.name() == RUN_PYTHON && call.is_direct() && self.direct_names.contains(RUN_PYTHON)
    }
}

fn array(items: &[Item]) -> Bytes {
    let definitions: Vec<_> = items.iter().map(|item| item.json.as_str()).collect();
    if items.is_empty() { Bytes::new() } else { format!("[{}]", definitions.join(",")).into() }
}

#[cfg(feature = "local")]
fn run_python(toolbox: &Toolbox, launcher: &Launcher) -> Item {
    let mut description = format!(
        "Runs a Python script and returns what it prints. Top-level `await` works, and variables are kept for later scripts. {}",
        launcher.describe()
    );
    let signatures: Vec<_> = toolbox
        .tools()
        .filter(|tool| tool.programmatic)
        .map(|tool| tool.python_signature())
        .collect();
    if !signatures.is_empty() {
        description += "\n\nThe async functions below are already defined. Pass keyword arguments or one dict. Each returns \
            a `str` (use `json.loads` where it holds JSON) or raises `ToolError`. Use `asyncio.gather` for independent \
            calls. You see only what the script prints, so filter and aggregate first.\n\n";
        description += &signatures.join("\n\n");
    }
    let schema = r#"{"type":"object","properties":{"code":{"type":"string","description":"The Python source."}},"required":["code"],"additionalProperties":false}"#;
    let json = format!(
        r#"{{"name":"{RUN_PYTHON}","description":{},"input_schema":{schema}}}"#,
        json!(description)
    );
    Item { name: RUN_PYTHON.to_owned(), json, is_direct: true, is_deferred: false }
}
