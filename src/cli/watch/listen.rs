//! The server of `--listen`. It answers `GET /metrics` and nothing else.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

/// One more puts out the oldest, so that clients which say nothing cannot keep Prometheus out.
const CLIENTS: usize = 32;
const CLIENT_DEADLINE: Duration = Duration::from_secs(30);
/// However often it is asked for, the page is made once in this time.
const FRESH: Duration = Duration::from_secs(1);

struct Page {
    make: Box<dyn Fn() -> Result<String> + Send + Sync>,
    made: Mutex<Option<(Instant, String)>>,
}

pub async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| {
        format!("cannot listen on {address}; give a free HOST:PORT, such as 127.0.0.1:9817")
    })
}

async fn answer(page: Arc<Page>, request: Request<Incoming>) -> Result<Response<String>> {
    let text = |status, text: String| {
        let plain = "text/plain; version=0.0.4; charset=utf-8";
        Ok(Response::builder().status(status).header(CONTENT_TYPE, plain).body(text)?)
    };
    if request.uri().path() != "/metrics" {
        return text(StatusCode::NOT_FOUND, "Kilter serves /metrics.\n".to_owned());
    }
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return text(
            StatusCode::METHOD_NOT_ALLOWED,
            "Kilter's metrics can only be read.\n".to_owned(),
        );
    }
    let mut made = page.made.lock().await;
    let (when, metrics) = match made.take().filter(|(when, _)| when.elapsed() < FRESH) {
        Some(fresh) => fresh,
        None => {
            let page = page.clone();
            (Instant::now(), tokio::task::spawn_blocking(move || (page.make)()).await??)
        }
    };
    text(StatusCode::OK, made.insert((when, metrics)).1.clone())
}

/// Serves until the future is dropped.
pub async fn serve(
    listener: TcpListener,
    make: impl Fn() -> Result<String> + Send + Sync + 'static,
) {
    let page = Arc::new(Page { make: Box::new(make), made: Mutex::default() });
    let (mut clients, mut by_age) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            sleep(FRESH).await;
            continue;
        };
        while clients.try_join_next().is_some() {}
        by_age.retain(|client| !client.is_finished());
        by_age.drain(..by_age.len().saturating_sub(CLIENTS - 1)).for_each(|oldest| oldest.abort());
        let page = page.clone();
        let service = service_fn(move |request| answer(page.clone(), request));
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        by_age.push_back(clients.spawn(timeout(CLIENT_DEADLINE, connection)));
    }
}
