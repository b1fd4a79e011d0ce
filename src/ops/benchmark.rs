//! Measuring this machine. Each part works until its time is up, so it sizes itself to any node.

use std::hint::black_box;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rand::{Rng, SeedableRng};

use crate::model::fleet::Metrics;
use crate::resources::{ALONE, whetstone};

const SLICE: Duration = Duration::from_millis(50);
/// The first lets the CPUs come up to speed, and the median of the others counts.
const SLICES: usize = 4;
/// Enough that reading the clock costs nothing beside them.
const ROUNDS_A_GLANCE: u32 = 32;
/// Threads that wait longer than this share of their time for a CPU have company.
const WAITING: f64 = 0.1;
/// Together far larger than caches, and small beside a node's memory.
const COPIERS: usize = 8;
const COPIED: usize = 16 << 20;
const BLOCK: usize = 1 << 20;
const BLOCKS_ON_DISK: usize = 64;

/// Takes about 0.4 s. Leaves nothing in `scratch`, even if it is killed.
pub fn measure(scratch: &Path) -> Result<Metrics> {
    let io = disk(scratch).with_context(|| format!("cannot write in {}", scratch.display()))?;
    let cpus = std::thread::available_parallelism().context("cannot count the CPUs")?.get();
    let (flops, alone) = processors(cpus)?;
    let all = [
        ("flops", Some(flops)),
        ("memory", Some(memory(cpus.min(COPIERS))?)),
        ("io", Some(io)),
        // Without a loopback interface this one is unknown, and the others still count.
        ("net", network().ok()),
        (ALONE, Some(f64::from(alone))),
    ];
    Ok(all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
}

fn side_by_side<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let started = (0..threads).map(|_| std::thread::Builder::new().spawn_scoped(scope, &work));
        let started = started.collect::<io::Result<Vec<_>>>().context("cannot start a thread")?;
        started.into_iter().map(|it| it.join().map_err(|_| anyhow!("a thread failed"))).collect()
    })
}

/// MB/s over a slice, given work that says how many bytes it moved.
fn rate(mut work: impl FnMut() -> io::Result<usize>) -> io::Result<f64> {
    let (start, mut bytes) = (Instant::now(), 0);
    while bytes == 0 || start.elapsed() < SLICE {
        bytes += work()?;
    }
    Ok(bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
}

/// How long this thread has been kept from a CPU: the second field of `schedstat`, in nanoseconds.
fn waited() -> Option<Duration> {
    let text = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    text.split_whitespace().nth(1)?.parse().ok().map(Duration::from_nanos)
}

/// WMFLOPS of all CPUs by the wall clock, so that competing work shows, and whether there was none.
fn processors(cpus: usize) -> Result<(f64, bool)> {
    let start = Instant::now();
    let threads = side_by_side(cpus, || {
        let mut rounds = [0.0; SLICES];
        loop {
            (0..ROUNDS_A_GLANCE).for_each(|_| _ = whetstone::round());
            match rounds.get_mut(start.elapsed().div_duration_f64(SLICE) as usize) {
                Some(done) => *done += f64::from(ROUNDS_A_GLANCE),
                None => break (rounds, waited().unwrap_or_default()),
            }
        }
    })?;
    let in_slice = |slice: usize| threads.iter().map(|(rounds, _)| rounds[slice]).sum::<f64>();
    let rounds = crate::model::median((1..SLICES).map(in_slice)).unwrap_or(0.0);
    let operations = rounds * whetstone::operations_per_round();
    let waiting: Duration = threads.iter().map(|(_, waited)| *waited).sum();
    let alone = waiting.div_duration_f64(SLICE) < WAITING * (cpus * SLICES) as f64;
    Ok((operations / 1e6 / SLICE.as_secs_f64(), alone))
}

fn memory(threads: usize) -> Result<f64> {
    let rates = side_by_side(threads, || {
        let (from, mut to) = (vec![1u8; COPIED], vec![2u8; COPIED]);
        rate(|| {
            black_box(&mut to).copy_from_slice(black_box(&from));
            Ok(COPIED)
        })
    })?;
    Ok(rates.into_iter().sum::<io::Result<f64>>()?)
}

/// Synced writes of bytes that no filesystem can compress.
fn disk(scratch: &Path) -> io::Result<f64> {
    let (file, mut block, mut written) = (tempfile::tempfile_in(scratch)?, vec![0; BLOCK], 0);
    rand_pcg::Pcg64::seed_from_u64(0).fill_bytes(&mut block);
    rate(|| {
        file.write_all_at(&block, (written % BLOCKS_ON_DISK * BLOCK) as u64)?;
        written += 1;
        file.sync_data().map(|()| BLOCK)
    })
}

/// One TCP stream from this process to itself, which opens no port to other machines.
fn network() -> io::Result<f64> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut sender = TcpStream::connect_timeout(&listener.local_addr()?, 4 * SLICE)?;
    sender.set_write_timeout(Some(4 * SLICE))?;
    let mut receiver = io::BufReader::with_capacity(BLOCK, listener.accept()?.0);
    std::thread::Builder::new().spawn(move || io::copy(&mut receiver, &mut io::sink()))?;
    let block = vec![1; BLOCK];
    rate(|| sender.write(&block))
}
