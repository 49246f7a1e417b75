//! Sends a request until it gets a reply or may not try again.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response, Url};
use tokio::time::{Instant, timeout};

use super::reply::MAX_REPLY_BYTES;
use super::retry::RetryPolicy;
use super::stream::Assembler;
use super::{ApiError, Body, ClientBuilder, ConfigError, Delta, MAX_REQUEST_BYTES, Reply};

/// A connection pool to the Messages API, with its credentials. Clones share the pool.
///
/// ```no_run
/// let client = toolwright::Client::from_env()?;
/// # Ok::<(), toolwright::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Client(pub(super) Arc<Endpoint>);

pub(super) struct Endpoint {
    pub http: reqwest::Client,
    pub url: Url,
    pub is_anthropic: bool,
    pub headers: HeaderMap,
    pub retry: RetryPolicy,
    pub timeout: Duration,
    pub idle_timeout: Duration,
}

pub(crate) struct Request {
    pub body: Body,
    pub betas: Option<HeaderValue>,
}

/// Hears of a request while it is under way.
pub(crate) trait Progress: Send {
    /// Deltas are not even decoded when nobody listens.
    fn wants_deltas(&self) -> bool;
    fn sending(&mut self, bytes: usize);
    fn delta(&mut self, delta: Delta);
    fn retrying(&mut self, error: &ApiError, delay: Duration);
}

impl Client {
    /// A client set up by the environment, as [`ClientBuilder::from_env`] describes.
    pub fn from_env() -> Result<Self, ConfigError> {
        ClientBuilder::from_env().build()
    }

    /// Sets up a client without the environment.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::new()
    }

    pub(crate) fn is_anthropic(&self) -> bool {
        self.0.is_anthropic
    }

    pub(crate) async fn send(
        &self,
        request: &Request,
        progress: &mut dyn Progress,
    ) -> Result<Reply, ApiError> {
        if request.body.len() > MAX_REQUEST_BYTES {
            return Err(ApiError::request_too_large(request.body.len()));
        }
        let mut retries = 0;
        loop {
            progress.sending(request.body.len());
            let error = match self.0.attempt(request, progress).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let Some(delay) = self.0.retry.delay(&error, retries) else { return Err(error) };
            progress.retrying(&error, delay);
            tokio::time::sleep(delay).await;
            retries += 1;
        }
    }
}

impl Endpoint {
    async fn attempt(
        &self,
        request: &Request,
        progress: &mut dyn Progress,
    ) -> Result<Reply, ApiError> {
        let mut http = reqwest::Request::new(Method::POST, self.url.clone());
        *http.headers_mut() = self.headers.clone();
        if let Some(betas) = &request.betas {
            http.headers_mut().append("anthropic-beta", betas.clone());
        }
        *http.body_mut() = Some(reqwest::Body::wrap(request.body.clone()));
        let mut response = timeout(self.timeout, self.http.execute(http))
            .await
            .map_err(|_| {
                ApiError::connection(format_args!("no response within {:?}", self.timeout))
            })?
            .map_err(ApiError::transport)?;
        self.read(&mut response, progress)
            .await
            .map_err(|error| error.with_headers(response.headers()))
    }

    async fn read(
        &self,
        response: &mut Response,
        progress: &mut dyn Progress,
    ) -> Result<Reply, ApiError> {
        if !response.status().is_success() {
            let body = self.whole_body(response).await.unwrap_or_default();
            return Err(ApiError::from_response(response.status().as_u16(), &body));
        }
        // A gateway may stream or not, whatever was asked.
        let content_type =
            response.headers().get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..17));
        if content_type.is_some_and(|name| name.eq_ignore_ascii_case(b"text/event-stream")) {
            return self.read_stream(response, progress).await;
        }
        let reply = Reply::from_json(&self.whole_body(response).await?)?;
        if progress.wants_deltas() {
            reply
                .blocks
                .iter()
                .cloned()
                .filter_map(Delta::whole)
                .for_each(|delta| progress.delta(delta));
        }
        Ok(reply)
    }

    async fn read_stream(
        &self,
        response: &mut Response,
        progress: &mut dyn Progress,
    ) -> Result<Reply, ApiError> {
        let mut assembler = Assembler::new();
        let wants_deltas = progress.wants_deltas();
        let mut on_delta = |delta| progress.delta(delta);
        self.read_chunks(response, |chunk| {
            assembler.push(chunk, wants_deltas.then_some(&mut on_delta))?;
            Ok(!assembler.has_stopped())
        })
        .await?;
        // The connection returns to the pool only if the body is read to its end. The reply is
        // whole either way.
        let _ = timeout(Duration::from_millis(100), response.chunk()).await;
        assembler.finish()
    }

    async fn whole_body(&self, response: &mut Response) -> Result<Vec<u8>, ApiError> {
        let mut body = Vec::new();
        self.read_chunks(response, |chunk| {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES { Err(ApiError::reply_too_large()) } else { Ok(true) }
        })
        .await?;
        Ok(body)
    }

    /// Reads until the body ends or `take` wants no more.
    async fn read_chunks(
        &self,
        response: &mut Response,
        mut take: impl FnMut(Bytes) -> Result<bool, ApiError>,
    ) -> Result<(), ApiError> {
        let mut last_heard = Instant::now();
        // A timer for each chunk would cost more than the chunk, so one is set for as long as
        // silence is allowed, and set again if there was none.
        while let Some(patience) =
            self.idle_timeout.checked_sub(last_heard.elapsed()).filter(|left| !left.is_zero())
        {
            let reading = async {
                while let Some(chunk) = response.chunk().await.map_err(ApiError::transport)?
                    && take(chunk)?
                {
                    last_heard = Instant::now();
                }
                Ok(())
            };
            if let Ok(outcome) = timeout(patience, reading).await {
                return outcome;
            }
        }
        Err(ApiError::connection(format_args!(
            "the response was silent for {:?}",
            self.idle_timeout
        )))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Client")
            .field("origin", &self.0.url.origin().ascii_serialization())
            .finish_non_exhaustive()
    }
}
