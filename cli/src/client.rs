//! The REST API of one party's server.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::blocking::{Body, RequestBuilder, Response};
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::console::Failure;

/// How long the server may stay silent, except while it reads an upload.
const TIMEOUT: Duration = Duration::from_secs(120);

/// An upload's answer comes only once the whole file has been read.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Client {
    http: reqwest::blocking::Client,
    base: Url,
    token: String,
}

impl Client {
    /// Connects to the server that runs in `home`.
    pub(crate) fn for_home(home: &Path) -> Result<Self> {
        let access = party::access(home)?;
        // The address is always plain HTTP on loopback. This spares reqwest loading the system's authorities.
        #[allow(deprecated, reason = "no TLS is spoken here")]
        let no_tls = rustls::ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::ring::default_provider(),
        ))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
        let http = reqwest::blocking::Client::builder()
            .tls_backend_preconfigured(no_tls)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .build()?;
        Ok(Client { http, base: Url::parse(&access.url)?.join("/api/v1")?, token: access.token })
    }

    pub(crate) fn get(&self, route: &[&str]) -> Result<Value> {
        parse(self.download(route)?)
    }

    /// The answer as a stream.
    pub(crate) fn download(&self, route: &[&str]) -> Result<Response> {
        self.send(self.request(Method::GET, route)?)
    }

    pub(crate) fn post(&self, route: &[&str], body: impl Into<Body>) -> Result<Value> {
        let request = self.request(Method::POST, route)?.header("content-type", "application/json");
        parse(self.send(request.body(body))?)
    }

    /// Posts with no body, as the actions on a resource do.
    pub(crate) fn act(&self, route: &[&str], query: &[(&str, String)]) -> Result<Value> {
        parse(self.send(self.request(Method::POST, route)?.query(query))?)
    }

    pub(crate) fn delete(&self, route: &[&str]) -> Result<()> {
        self.send(self.request(Method::DELETE, route)?).map(drop)
    }

    pub(crate) fn add_table(
        &self,
        name: &str,
        query: &[(&str, String)],
        body: impl Into<Body>,
    ) -> Result<Value> {
        let request = self.request(Method::PUT, &["tables", name])?;
        parse(self.send(request.query(query).body(body).timeout(UPLOAD_TIMEOUT))?)
    }

    pub(crate) fn grant(&self, table: &str, to: &str) -> Result<Value> {
        self.post(&["grants"], json!({ "table": table, "to": to }).to_string())
    }

    pub(crate) fn submit(&self, job: String) -> Result<Value> {
        parse(
            self.send(
                self.request(Method::POST, &["jobs"])?
                    .header("content-type", "application/yaml")
                    .body(job),
            )?,
        )
    }

    fn request(&self, method: Method, route: &[&str]) -> Result<RequestBuilder> {
        for part in route {
            // A URL would drop these, and so address another resource.
            ensure!(
                !matches!(*part, "" | "." | "..") && !part.contains(char::is_control),
                "{part:?} is not a name"
            );
        }
        let mut url = self.base.clone();
        url.path_segments_mut()
            .map_err(|()| anyhow!("{} is not a server's address", self.base))?
            .extend(route);
        Ok(self.http.request(method, url).bearer_auth(&self.token))
    }

    /// A refusal becomes a [`Failure`] whose details are the problem document.
    fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().map_err(|error| {
            let (server, error) = (self.base.authority(), anyhow::Error::from(error));
            anyhow!(
                "no answer from the server at {server}: {}\nhelp: check that `cofit serve` runs",
                error.root_cause()
            )
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let details = parse(response).unwrap_or_default();
        let message = details["detail"]
            .as_str()
            .map_or_else(|| format!("the server answered {status}"), str::to_owned);
        Err(Failure { message, details }.into())
    }
}

fn parse(response: Response) -> Result<Value> {
    response.json().context("cannot read the server's answer")
}
