//! The speed of a node's link, as one TCP stream from the node to this machine.
//!
//! Every node has the same far end and has it to itself, so figures compare between nodes. No port
//! is opened on a node.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

/// TCP starts slowly, so the first bytes do not count.
const RUN_UP: Duration = Duration::from_millis(20);
const SLICE: Duration = Duration::from_millis(50);
/// The longest that a stream may pause, and so hold up the next node.
const PAUSE: Duration = Duration::from_millis(500);
const CONNECT: Duration = Duration::from_secs(3);
/// The longest that a node waits for its turn.
const QUEUE: Duration = Duration::from_secs(45);
const BLOCK: usize = 256 << 10;

static TURN: Mutex<()> = Mutex::const_new(());

/// A port that is open for one node's stream.
pub struct SpeedReceiver {
    listener: TcpListener,
    /// Said first, so that a node never sends to anything else that has this address.
    pub greeting: String,
}

impl SpeedReceiver {
    pub async fn open(address: IpAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((address, 0)).await?;
        Ok(Self { listener, greeting: format!("kilter-{:016x}", rand::random::<u64>()) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// MB/s. It waits for the node without end.
    pub async fn receive(self) -> io::Result<f64> {
        let stream = self.listener.accept().await?.0.into_std()?;
        drop(self.listener);
        let _turn = TURN.lock().await;
        spawn_blocking(move || time(stream, &self.greeting)).await?
    }
}

fn time(mut stream: TcpStream, greeting: &str) -> io::Result<f64> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PAUSE))?;
    stream.write_all(greeting.as_bytes())?;
    let mut block = vec![0; BLOCK];
    let mut rate = |span: Duration| {
        let (start, mut bytes) = (Instant::now(), 0);
        while bytes == 0 || start.elapsed() < span {
            bytes += match stream.read(&mut block)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                read => read,
            };
        }
        Ok(bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
    };
    rate(Duration::ZERO)?;
    rate(RUN_UP)?;
    rate(SLICE)
}

/// The node's end: sends until the receiver hangs up.
pub fn send(to: SocketAddr, greeting: &str) -> io::Result<()> {
    let mut stream = TcpStream::connect_timeout(&to, CONNECT)?;
    stream.set_read_timeout(Some(QUEUE))?;
    stream.set_write_timeout(Some(PAUSE))?;
    let mut heard = vec![0; greeting.len()];
    stream.read_exact(&mut heard)?;
    if heard != greeting.as_bytes() {
        return Err(io::Error::other("something other than Kilter answered"));
    }
    let (block, start) = (vec![0; BLOCK], Instant::now());
    while start.elapsed() < 4 * PAUSE && stream.write_all(&block).is_ok() {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpListener};

    use super::*;

    #[test]
    fn nothing_is_sent_to_a_stranger() {
        let stranger = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = stranger.local_addr().unwrap();
        let node = std::thread::spawn(move || send(address, "kilter-1"));
        let (mut stream, mut got) = (stranger.accept().unwrap().0, Vec::new());
        stream.write_all(b"220 mail").unwrap();
        stream.read_to_end(&mut got).unwrap();
        assert!(got.is_empty() && node.join().unwrap().is_err());
    }

    #[tokio::test]
    async fn a_silent_node_has_no_speed() {
        let receiver = SpeedReceiver::open(Ipv4Addr::LOCALHOST.into()).await.unwrap();
        let _silent = TcpStream::connect(receiver.address().unwrap()).unwrap();
        assert!(receiver.receive().await.is_err());
    }
}
