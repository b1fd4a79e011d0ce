//! A libssh2 session in non-blocking mode. One task owns it and serves all its channels.
//!
//! libssh2 has two rules. A call that could not send its whole packet must be repeated before any
//! other. And any call may take other channels' packets off the socket, so a quiet socket does
//! not mean that nothing has arrived.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ssh2::{BlockDirections, Session};
use tokio::io::{Interest, Ready};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, interval_at, sleep, timeout};

use crate::transport::pipe::CHATTER_LIMIT;
use crate::transport::shell::Broken;

/// What a node may send unread on one channel.
const WINDOW: u32 = 256 << 10;
const PACKET: usize = 32_000;
/// Pieces of output that may wait for a shell's reader.
const QUEUE: usize = 4;
/// Often enough that a firewall remembers an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// While a channel starts, its answer may lie in libssh2's queue with no event to tell us.
const RECHECK: Duration = Duration::from_millis(50);

/// A session with its socket.
pub struct Wire {
    pub session: Session,
    socket: Arc<TcpStream>,
}

impl Wire {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let socket = Arc::new(socket);
        let mut session = Session::new()?;
        session.set_tcp_stream(socket.clone());
        session.set_blocking(false);
        Ok(Self { session, socket })
    }

    /// Waits for news from the socket. The caller must then use it until it would block.
    async fn wait(&self, interest: Interest) -> io::Result<Ready> {
        let ready = self.socket.ready(interest).await?;
        let _ = self.socket.try_io(interest, || Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        Ok(ready)
    }

    pub async fn handshake(&self) -> io::Result<()> {
        let mut session = self.session.clone();
        while self.call(|| Ok(session.handshake()?)).await?.is_none() {
            self.wait(Interest::READABLE).await?;
        }
        Ok(())
    }

    /// `None` if the call waits for the node.
    async fn call<T>(&self, mut call: impl FnMut() -> io::Result<T>) -> io::Result<Option<T>> {
        loop {
            match call() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                done => return done.map(Some),
            }
            if !matches!(
                self.session.block_directions(),
                BlockDirections::Outbound | BlockDirections::Both
            ) {
                return Ok(None);
            }
            // A node that takes nothing for so long has frozen, and this task must not outlive it.
            timeout(5 * KEEPALIVE, self.wait(Interest::WRITABLE)).await??;
        }
    }

    /// With the socket shut, freeing a session or channel fails at once instead of leaking it.
    fn shut(&self) {
        let twin = self.socket.as_fd().try_clone_to_owned();
        let _ = twin.and_then(|twin| std::net::TcpStream::from(twin).shutdown(Shutdown::Both));
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.shut();
    }
}

enum Order {
    Open(Opening),
    Send(u64, Vec<u8>),
    /// A channel has been dropped, or has room for output again.
    Look,
}

struct Opening {
    id: u64,
    command: &'static str,
    output: mpsc::Sender<Vec<u8>>,
    granted: oneshot::Sender<()>,
}

/// The session lives while this or any of its channels does.
pub struct Connection {
    orders: mpsc::UnboundedSender<Order>,
    opened: AtomicU64,
}

/// One command's streams, served by the session's task.
pub struct Channel {
    id: u64,
    orders: mpsc::UnboundedSender<Order>,
    output: mpsc::Receiver<Vec<u8>>,
}

impl Connection {
    pub fn start(wire: Wire) -> Self {
        let (orders, inbox) = mpsc::unbounded_channel();
        let mut driver = Driver { wire, openings: VecDeque::new(), streams: Vec::new() };
        tokio::spawn(async move {
            // However it ends, the channels' readers see that.
            let _ = driver.serve(inbox).await;
        });
        Self { orders, opened: AtomicU64::new(0) }
    }

    /// Waits `first` for a connection's first channel, which may follow PAM's work, else `later`.
    pub async fn open(
        &self,
        command: &'static str,
        later: Duration,
        first: Duration,
    ) -> Result<Channel, Broken> {
        let id = self.opened.fetch_add(1, Ordering::Relaxed);
        let ((output, reader), (granted, grant)) = (mpsc::channel(QUEUE), oneshot::channel());
        let channel = Channel { id, orders: self.orders.clone(), output: reader };
        let _ = self.orders.send(Order::Open(Opening { id, command, output, granted }));
        match timeout(if id == 0 { first } else { later }, grant).await {
            Ok(Ok(())) => Ok(channel),
            Ok(Err(_)) => Err(Broken::Closed),
            Err(_) => Err(Broken::Stalled),
        }
    }
}

impl Channel {
    pub fn send(&self, bytes: Vec<u8>) -> bool {
        self.orders.send(Order::Send(self.id, bytes)).is_ok()
    }

    pub async fn receive(&mut self, buffer: &mut Vec<u8>) -> bool {
        let Some(bytes) = self.output.recv().await else { return false };
        if self.output.len() + 1 >= QUEUE {
            let _ = self.orders.send(Order::Look);
        }
        match buffer.is_empty() {
            true => *buffer = bytes,
            false => buffer.extend(bytes),
        }
        true
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.output.close();
        let _ = self.orders.send(Order::Look);
    }
}

/// A channel, as the driver sees it.
struct Stream {
    id: u64,
    channel: ssh2::Channel,
    /// Until the node has accepted it.
    command: Option<&'static str>,
    input: Vec<u8>,
    sent: usize,
    /// `None` while the channel closes.
    output: Option<mpsc::Sender<Vec<u8>>>,
    chatter: usize,
}

struct Driver {
    wire: Wire,
    openings: VecDeque<Opening>,
    streams: Vec<Stream>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.wire.shut();
    }
}

impl Driver {
    async fn serve(&mut self, mut inbox: mpsc::UnboundedReceiver<Order>) -> io::Result<()> {
        self.wire.session.set_keepalive(false, KEEPALIVE.as_secs() as u32 / 2);
        let mut keepalive = interval_at(Instant::now() + KEEPALIVE, KEEPALIVE);
        loop {
            let starting =
                !self.openings.is_empty() || self.streams.iter().any(|s| s.command.is_some());
            let mut arrived = false;
            tokio::select! {
                biased;
                order = inbox.recv() => match order {
                    None => return self.part(),
                    Some(Order::Open(opening)) => self.openings.push_back(opening),
                    Some(Order::Send(id, bytes)) => {
                        if let Some(stream) = self.streams.iter_mut().find(|s| s.id == id) {
                            stream.input.extend(bytes);
                        }
                    }
                    Some(Order::Look) => arrived = true,
                },
                ready = self.wire.wait(Interest::READABLE) => {
                                        if ready?.is_read_closed() {
                        // The last reply may have come with the news.
                        self.advance(true).await?;
                        return Ok(());
                    }
                                        arrived = true;
                }
                _ = keepalive.tick() => {
                    self.wire.call(|| Ok(self.wire.session.keepalive_send()?)).await?;
                }
                () = async { sleep(RECHECK).await }, if starting => {}
            }
            self.advance(arrived).await?;
        }
    }

    /// Says goodbye, so that the node's log shows no broken connection.
    fn part(&self) -> io::Result<()> {
        Ok(self.wire.session.disconnect(None, "done", None)?)
    }

    /// Does all that can be done without waiting for the node.
    async fn advance(&mut self, mut arrived: bool) -> io::Result<()> {
        self.open_next().await;
        let mut at = 0;
        while let Some(stream) = self.streams.get_mut(at) {
            match stream.tend(&self.wire).await? {
                true => at += 1,
                false => drop(self.streams.swap_remove(at)),
            }
        }
        loop {
            let mut moved = false;
            for stream in self.streams.iter_mut().filter(|stream| stream.command.is_none()) {
                moved |= stream.write(&self.wire).await?;
                moved |= stream.read(&self.wire, &mut arrived).await?;
            }
            if !moved {
                return Ok(());
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// libssh2 opens one channel at a time. A refusal drops the opening, which its owner sees.
    async fn open_next(&mut self) {
        while !self.openings.is_empty() {
            let session = &self.wire.session;
            let open = || Ok(session.channel_open("session", WINDOW, PACKET as u32, None)?);
            let Some(opened) = self.wire.call(open).await.transpose() else { return };
            if let (Some(opening), Ok(channel)) = (self.openings.pop_front(), opened) {
                let Opening { id, command, output, granted } = opening;
                let (command, output) = (Some(command), Some(output));
                let input = Vec::new();
                self.streams.push(Stream {
                    id,
                    channel,
                    command,
                    input,
                    sent: 0,
                    output,
                    chatter: 0,
                });
                let _ = granted.send(());
            }
        }
    }
}

impl Stream {
    /// Starts the channel or closes it, as it needs. False once it is gone.
    async fn tend(&mut self, wire: &Wire) -> io::Result<bool> {
        if let Some(command) = self.command {
            match wire.call(|| Ok(self.channel.exec(command)?)).await {
                Ok(None) => return Ok(true),
                Ok(Some(())) => {}
                Err(_) => self.output = None,
            }
            self.command = None;
        }
        self.output.take_if(|output| output.is_closed());
        if self.output.is_some() {
            return Ok(true);
        }
        (self.input, self.sent) = (Vec::new(), 0);
        Ok(wire.call(|| Ok(self.channel.close()?)).await?.is_none())
    }

    /// Whether anything was sent.
    async fn write(&mut self, wire: &Wire) -> io::Result<bool> {
        if self.input.is_empty() || self.output.is_none() {
            return Ok(false);
        }
        let piece = &self.input[self.sent..self.input.len().min(self.sent + PACKET)];
        let length = match wire.call(|| self.channel.write(piece)).await {
            Ok(length) => length.unwrap_or(0),
            // The shell has ended. Reading finds that, and whatever it said last.
            Err(_) if self.channel.eof() => self.input.len() - self.sent,
            Err(error) => return Err(error),
        };
        self.sent += length;
        if self.sent == self.input.len() {
            (self.input, self.sent) = (Vec::new(), 0);
        }
        Ok(length > 0)
    }

    /// Whether anything may have changed. The first to read after something `arrived` empties the
    /// socket for all, and answers the server's keepalives on the way.
    async fn read(&mut self, wire: &Wire, arrived: &mut bool) -> io::Result<bool> {
        let Some(output) = self.output.as_ref().filter(|output| output.capacity() > 0) else {
            return Ok(false);
        };
        if self.channel.eof() || self.chatter > CHATTER_LIMIT {
            self.output = None;
            return Ok(true);
        }
        if !std::mem::take(arrived) && self.channel.read_window().available == 0 {
            return Ok(false);
        }
        match wire.call(|| piece(&mut self.channel)).await? {
            Some(bytes) if !bytes.is_empty() => drop(output.try_send(bytes)),
            // Unread, standard error would fill the window and stall the channel.
            _ if self.channel.read_window().available > 0 => {
                let said = wire.call(|| piece(&mut self.channel.stderr())).await?;
                self.chatter += said.map_or(0, |bytes| bytes.len());
            }
            _ => {}
        }
        Ok(true)
    }
}

/// The buffer is on the stack, so that no connection has to keep one.
fn piece(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut buffer = [0; PACKET / 2];
    let length = stream.read(&mut buffer)?;
    Ok(buffer[..length].to_vec())
}
