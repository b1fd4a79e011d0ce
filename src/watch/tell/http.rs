//! Requests to a receiver. Its URL may hold a password or a token, so only its host is ever shown.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use ureq::http::{Method, Request, Uri};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Error};

const PATIENCE: Duration = Duration::from_secs(10);

/// A URL, and the client that reaches it.
pub struct Endpoint {
    url: String,
    pub host: String,
    agent: Agent,
}

impl Endpoint {
    pub fn new(url: &str) -> Result<Self> {
        let uri = url.trim().parse::<Uri>().ok();
        let uri = uri.filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
        let uri = uri.context("its URL must begin with http:// or https://, and hold no spaces")?;
        let port = uri.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(PATIENCE))
            .http_status_as_error(false)
            // A redirect would turn a POST into a GET, whose success would pass for delivery.
            .max_redirects(0)
            // Pages are rare, and a connection that a firewall has forgotten would delay one.
            .max_idle_connections(0)
            .user_agent(concat!("kilter/", env!("CARGO_PKG_VERSION")));
        let host = format!(
            "{}{port}",
            uri.host().filter(|it| !it.is_empty()).context("its URL has no host")?
        );
        Ok(Self { url: url.trim().to_owned(), host, agent: config.build().new_agent() })
    }

    /// `path` goes after the URL, here and below.
    pub async fn post(&self, path: &str, json: &impl Serialize) -> Result<()> {
        self.ask(Method::POST, path, serde_json::to_vec(json)?).await.map(drop)
    }

    pub async fn get(&self, path: &str) -> Result<Vec<u8>> {
        self.ask(Method::GET, path, Vec::new()).await
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.ask(Method::DELETE, path, Vec::new()).await.map(drop)
    }

    async fn ask(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Vec<u8>> {
        let request = Request::builder().method(&method).uri(format!("{}{path}", self.url));
        let agent = self.agent.clone();
        let exchange = move || {
            let answer = match method {
                Method::POST => {
                    agent.run(request.header("Content-Type", "application/json").body(body)?)
                }
                _ => agent.run(request.body(())?),
            };
            let mut answer = answer.map_err(reason)?;
            // The body of a refusal may repeat the URL.
            ensure!(answer.status().is_success(), "it answered {}", answer.status());
            if method == Method::GET {
                answer.body_mut().read_to_vec().map_err(reason)
            } else {
                Ok(Vec::new())
            }
        };
        tokio::task::spawn_blocking(exchange).await?
    }
}

/// Some of ureq's messages quote the URL.
fn reason(error: Error) -> anyhow::Error {
    match error {
        Error::Timeout(_) => anyhow!("it did not answer within {} s", PATIENCE.as_secs()),
        Error::Io(error) => anyhow!("{error}"),
        Error::NativeTls(error) => anyhow!("TLS failed: {error}"),
        Error::HostNotFound
        | Error::ConnectionFailed
        | Error::ConnectProxyFailed(_)
        | Error::BodyExceedsLimit(_) => anyhow!("{error}"),
        _ => anyhow!("it does not answer in HTTP; check its URL"),
    }
}
