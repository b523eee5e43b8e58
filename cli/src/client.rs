//! The REST API of one party's server.
//!
//! This wraps reqwest's async client, because its blocking one loses a refusal that comes in the middle of an upload.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Body, Method, RequestBuilder, Response, Url};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::console::Failure;

/// How long the server may stay silent, except while it reads an upload.
const TIMEOUT: Duration = Duration::from_secs(120);

/// An upload's answer comes only once the whole file has been read.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build());

/// The body of a request, and its length if that is known, so that one past a limit is refused at once.
pub(crate) struct Upload(Body, Option<u64>);

impl From<File> for Upload {
    fn from(file: File) -> Self {
        let length = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
        let pieces =
            tokio_util::io::ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
        Upload(Body::wrap_stream(pieces), length)
    }
}

impl From<String> for Upload {
    fn from(text: String) -> Self {
        Upload(text.into(), None)
    }
}

impl Upload {
    fn attach(self, request: RequestBuilder, content_type: &str) -> RequestBuilder {
        let request = request.header("content-type", content_type).body(self.0);
        self.1.into_iter().fold(request, |request, length| request.header("content-length", length))
    }
}

/// The body of an answer, read as it arrives.
pub(crate) struct Download {
    response: Response,
    piece: Cursor<Vec<u8>>,
}

impl Download {
    pub(crate) fn text(self) -> Result<String> {
        io::read_to_string(self).context("cannot read the server's answer")
    }

    fn json(self) -> Result<Value> {
        serde_json::from_str(&self.text()?).context("the server's answer is not JSON")
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            let Some(piece) = wait(self.response.chunk(), TIMEOUT)? else { return Ok(0) };
            self.piece = Cursor::new(piece.into());
        }
        self.piece.read(buffer)
    }
}

fn wait<T>(work: impl Future<Output = reqwest::Result<T>>, timeout: Duration) -> io::Result<T> {
    let runtime = RUNTIME.as_ref().map_err(io::Error::other)?;
    let outcome = runtime.block_on(async { tokio::time::timeout(timeout, work).await })?;
    outcome.map_err(|error| io::Error::other(anyhow::Error::from(error).root_cause().to_string()))
}

pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

impl Client {
    /// Connects to the server that runs in `home`.
    pub(crate) fn for_home(home: &Path) -> Result<Self> {
        let access = party::access(home)?;
        Client::new(&access.url, access.token)
    }

    fn new(url: &str, token: String) -> Result<Self> {
        // The address is always plain HTTP on loopback. This spares reqwest loading the system's authorities.
        #[allow(deprecated, reason = "no TLS is spoken here")]
        let no_tls = rustls::ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::ring::default_provider(),
        ))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(no_tls)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            // The runtime sleeps between requests, so it would not notice that a kept connection has been closed.
            .pool_max_idle_per_host(0)
            .build()?;
        Ok(Client { http, base: Url::parse(url)?.join("/api/v1")?, token })
    }

    pub(crate) fn get(&self, route: &[&str]) -> Result<Value> {
        self.download(route)?.json()
    }

    pub(crate) fn download(&self, route: &[&str]) -> Result<Download> {
        self.send(self.request(Method::GET, route)?, TIMEOUT)
    }

    pub(crate) fn output(&self, job: &str, step: &str, format: &str) -> Result<Download> {
        let request = self.request(Method::GET, &["jobs", job, "outputs", step])?;
        self.send(request.query(&[("format", format)]), TIMEOUT)
    }

    pub(crate) fn post(&self, route: &[&str], json: impl Into<Upload>) -> Result<Value> {
        self.send(
            json.into().attach(self.request(Method::POST, route)?, "application/json"),
            TIMEOUT,
        )?
        .json()
    }

    /// Posts with no body, as the actions on a resource do.
    pub(crate) fn act(&self, route: &[&str], query: &[(&str, String)]) -> Result<Value> {
        self.send(self.request(Method::POST, route)?.query(query), TIMEOUT)?.json()
    }

    pub(crate) fn delete(&self, route: &[&str]) -> Result<()> {
        self.send(self.request(Method::DELETE, route)?, TIMEOUT).map(drop)
    }

    pub(crate) fn add_table(
        &self,
        name: &str,
        query: &[(String, String)],
        file: impl Into<Upload>,
    ) -> Result<Value> {
        let request = self.request(Method::PUT, &["tables", name])?.query(query);
        self.send(file.into().attach(request, "application/octet-stream"), UPLOAD_TIMEOUT)?.json()
    }

    pub(crate) fn grant(&self, table: &str, to: &str, allow: &[String]) -> Result<Value> {
        self.post(&["grants"], json!({ "table": table, "to": to, "allow": allow }).to_string())
    }

    pub(crate) fn submit(&self, job: String) -> Result<Value> {
        self.send(
            Upload::from(job).attach(self.request(Method::POST, &["jobs"])?, "application/yaml"),
            TIMEOUT,
        )?
        .json()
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
    fn send(&self, request: RequestBuilder, timeout: Duration) -> Result<Download> {
        let response = wait(async { request.send().await }, timeout).map_err(|error| {
            let server = self.base.authority();
            anyhow!("no answer from the server at {server}: {error}\nhelp: check that `cofit serve` runs")
        })?;
        let (status, answer) = (response.status(), Download { response, piece: Cursor::default() });
        if status.is_success() {
            return Ok(answer);
        }
        let details = answer.json().unwrap_or_default();
        let message = details["detail"]
            .as_str()
            .map_or_else(|| format!("the server answered {status}"), str::to_owned);
        Err(Failure { message, details }.into())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    #[test]
    fn a_refusal_in_the_middle_of_an_upload_is_shown() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let client =
            Client::new(&format!("http://{}", listener.local_addr().unwrap()), "token".into())
                .unwrap();
        // It answers after the request line, and keeps the connection without reading on.
        let server = std::thread::spawn(move || {
            let (mut stream, mut line) = (listener.accept().unwrap().0, String::new());
            BufReader::new(&stream).read_line(&mut line).unwrap();
            stream
                .write_all(
                    b"HTTP/1.1 422 No\r\ncontent-length: 21\r\n\r\n{\"detail\":\"bad name\"}",
                )
                .unwrap();
            (line, stream)
        });
        let file = tempfile::tempfile().unwrap();
        file.set_len(100 << 20).unwrap();
        assert_eq!(client.add_table("a/b c", &[], file).unwrap_err().to_string(), "bad name");
        assert!(server.join().unwrap().0.starts_with("PUT /api/v1/tables/a%2Fb%20c "));
    }
}
