//! An HTTP client that keeps its address from rmcp, which logs errors whole. An address can hold a key.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
    StreamableHttpResponseLimits,
};

type Headers = HashMap<HeaderName, HeaderValue>;
type Session = Arc<str>;

#[derive(Clone)]
pub(super) struct Discreet {
    pub http: reqwest::Client,
    pub url: Arc<str>,
}

/// Passes each method on to reqwest with the real address, and takes the address out of its error.
macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $output:ty;)*) => {$(
        async fn $method(&self, _: Arc<str>, $($name: $type),*) -> Result<$output, StreamableHttpError<reqwest::Error>> {
            self.http.$method(self.url.clone(), $($name),*).await.map_err(|error| match error {
                StreamableHttpError::Client(error) => StreamableHttpError::Client(error.without_url()),
                other => other,
            })
        }
    )*};
}

impl StreamableHttpClient for Discreet {
    type Error = reqwest::Error;

    forward! {
        post_message(
            message: ClientJsonRpcMessage, session: Option<Session>, token: Option<String>, headers: Headers
        ) -> Posted;
        post_message_with_response_limits(
            message: ClientJsonRpcMessage, session: Option<Session>, token: Option<String>, headers: Headers,
            limits: StreamableHttpResponseLimits
        ) -> Posted;
        get_stream(
            session: Option<Session>, last_event: Option<String>, token: Option<String>, headers: Headers
        ) -> BoxedSseResponse;
        get_stream_with_max_sse_event_size(
            session: Option<Session>, last_event: Option<String>, token: Option<String>, headers: Headers, limit: usize
        ) -> BoxedSseResponse;
        delete_session(session: Session, token: Option<String>, headers: Headers) -> ();
    }
}
