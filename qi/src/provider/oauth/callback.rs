//! The loopback page to which the browser brings the code.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};

use super::query_fields;
use crate::base::spawn_named;

const HEAD_LIMIT: u64 = 64 << 10;

pub struct Listener {
    pub url: String,
    address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

#[derive(Clone)]
struct Page {
    path: String,
    state: Option<String>,
    answers: mpsc::Sender<String>,
}

impl Listener {
    /// A request for another path, or with another `state`, is turned away and ends nothing.
    pub fn start(
        path: String,
        state: Option<String>,
        answers: mpsc::Sender<String>,
    ) -> Result<Self> {
        let socket =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
        let address = socket.local_addr()?;
        let listener =
            Self { url: format!("http://{address}{path}"), address, is_closed: Arc::default() };
        let is_closed = listener.is_closed.clone();
        let page = Page { path, state, answers };
        spawn_named("sign-in", move || {
            for stream in socket.incoming().map_while(Result::ok) {
                if is_closed.load(Ordering::Relaxed) {
                    break;
                }
                // A browser opens spare connections and sends nothing on them.
                let page = page.clone();
                spawn_named("sign-in page", move || page.serve(&stream));
            }
        });
        Ok(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Relaxed);
        // This wakes the thread that waits for a connection.
        let _ = TcpStream::connect(self.address);
    }
}

impl Page {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        let lines = BufReader::new(stream.take(HEAD_LIMIT)).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
        let is_answer = target.split_once('?').is_some_and(|(path, _)| path == self.path)
            && (self.state.is_none() || query_fields(target).get("state") == self.state.as_ref());
        let (status, words) = if is_answer {
            ("200 OK", "qi has the answer. Close this page, and go back to the terminal.")
        } else {
            ("404 Not Found", "This is not the sign-in that qi is waiting for.")
        };
        let length = words.len();
        let sent = write!(
            stream,
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {length}\r\n\
             cache-control: no-store\r\nconnection: close\r\n\r\n{words}"
        );
        if is_answer {
            let _ = self.answers.send(target.to_owned());
        }
        sent
    }
}
