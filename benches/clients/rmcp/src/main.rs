//! rmcp's tool router, called directly: no transport and no JSON-RPC envelope.

use bench_workload::{self as workload, Dispatch, Error, Job, QuoteArgs, WorkArgs};
use rmcp::handler::server::tool::ToolCallContext;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ContentBlock, RequestId};
use rmcp::service::{RequestContext, serve_directly};
use rmcp::{ServerHandler, tool, tool_router};

struct Tools;

impl ServerHandler for Tools {}

#[tool_router]
impl Tools {
    /// Fetch one page of rows.
    #[tool]
    async fn work(&self, Parameters(args): Parameters<WorkArgs>) -> String {
        workload::work(args.n, args.filter).await
    }

    /// Price an order.
    // Returning text is faster than rmcp's `Json`, which renders the value twice.
    #[tool]
    async fn quote(&self, Parameters(args): Parameters<QuoteArgs>) -> Result<String, String> {
        let quote = workload::quote(args.item, args.quantity, args.express);
        serde_json::to_string(&quote).map_err(|error| error.to_string())
    }
}

fn main() -> Result<(), Error> {
    let Job::Dispatch(job) = workload::job() else {
        return Err("rmcp has no model loop".into());
    };
    workload::runtime()?.block_on(dispatch(job))
}

async fn dispatch(job: &'static Dispatch) -> Result<(), Error> {
    // A call needs a peer, and only a running service has one.
    let (transport, _other_end) = tokio::io::duplex(64);
    let service = serve_directly(Tools, transport, None);
    let request = RequestContext::new(RequestId::Number(1), service.peer().clone());
    let router = Tools::tool_router();
    let call = async |_: &str, arguments: &str| {
        let params = CallToolRequestParams::new(job.tool.as_str())
            .with_arguments(serde_json::from_str(arguments)?);
        let response = router.call(ToolCallContext::new(&Tools, params, request.clone())).await?;
        if let CallToolResponse::Complete(mut result) = response
            && let Some(ContentBlock::Text(content)) = result.content.pop()
        {
            return Ok(content.text);
        }
        Err("the result has no text".into())
    };
    workload::time_dispatch(job, call).await
}
