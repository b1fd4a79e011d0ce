//! Real shells on this machine, asked through a link.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rustix::fs::{CWD, Mode, OFlags, mkfifoat};
use tempfile::TempDir;

use super::*;
use crate::model::Text;
use crate::model::request::Unread;
use crate::model::text::sha256;

const TOOLS: &str = "cat head tail find sha256sum readlink ls id sleep yes";

struct Node {
    link: ShellLink,
    folder: TempDir,
}

type Files = Vec<(String, Result<String, Unread>)>;

fn ok(name: &str, text: &str) -> (String, Result<String, Unread>) {
    (name.to_owned(), Ok(text.to_owned()))
}

impl Node {
    /// `shell` is this machine's sh, bash, or busybox, which then supplies the tools too.
    fn with(shell: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let tools = folder.path().join(".bin");
        fs::create_dir(&tools).unwrap();
        let program = ["/usr/bin", "/bin"].map(|at| PathBuf::from(at).join(shell));
        let program = program.iter().find(|program| program.exists()).unwrap();
        for name in TOOLS.split(' ').filter(|_| shell == "busybox").chain(["sh"]) {
            symlink(program, tools.join(name)).unwrap();
        }
        let search = PathBuf::from(format!("{}:/usr/bin:/bin", tools.display()));
        let timeouts = Timeouts { sensor_seconds: 1.5, probe_seconds: 60.0, ..Timeouts::default() };
        Self { link: ShellLink::new(ShellTarget::Local(Some(search)), timeouts, true), folder }
    }

    fn path(&self, name: impl AsRef<[u8]>) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(OsStr::from_bytes(name.as_ref()))
    }

    fn write(&self, name: impl AsRef<[u8]>, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn fifo(&self, name: &str) {
        mkfifoat(CWD, self.path(name), Mode::RWXU).unwrap();
    }

    fn has_reader(&self, fifo: &str) -> bool {
        rustix::fs::open(self.path(fifo), OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty()).is_ok()
    }

    fn paths(&self, names: &[&str]) -> Vec<Text> {
        names.iter().map(|name| self.path(name).to_str().unwrap().into()).collect()
    }

    async fn files(&self, lane: Lane, source: Source) -> Files {
        let answers = self.link.read(lane, &[source]).await.unwrap();
        let [Answer::Files(entries)] = &answers[..] else { panic!("{answers:?}") };
        let short = |text: &str| text.replace(self.path("").to_str().unwrap(), "");
        entries.iter().map(|it| (short(&it.path), it.text.clone().map(|t| short(&t)))).collect()
    }

    async fn run(&self, script: &str, stdin: Vec<u8>, seconds: f64) -> Result<Output, WriteError> {
        let words = ["sh", "-c", script, self.path("").to_str().unwrap()].map(String::from).into();
        let deadline = Duration::from_secs_f64(seconds);
        self.link.run(Permit(()), Invocation { words, stdin, as_root: false, deadline }).await
    }
}

pub fn command(words: &[&str]) -> Source {
    Source::Command(words.iter().map(|&word| word.into()).collect())
}

pub async fn eventually(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60));
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn answers_every_kind_of_source(node: &Node) {
    node.write("d/a:1", "60\n");
    node.write("d/empty", "");
    node.write("d/lines", "x\r\n\n\n");
    node.write("d/secret/key", "never");
    node.write("d/write-only", "");
    fs::set_permissions(node.path("d/write-only"), PermissionsExt::from_mode(0o200)).unwrap();
    symlink("d/lines", node.path("link")).unwrap();
    symlink("gone", node.path("dangling")).unwrap();
    let asked =
        node.paths(&["absent", "d/[ae]*", "d/empty", "d/secret", "link", "dangling", "no/*"]);
    let read = [ok("d/a:1", "60"), ok("d/empty", ""), ok("link", "x\r\n\n")];
    for _ in 0..2 {
        let mut files = node.files(Lane::Fast, Source::Files(asked.clone())).await;
        assert!(matches!(files.remove(2).1, Err(Unread::Failed(_))));
        assert_eq!(files, read);
    }
    let link = node.paths(&["link", "absent"]);
    let contents = node.files(Lane::Slow, Source::Contents(link.clone())).await;
    assert_eq!(contents, [ok("link", "x\r\n\n\n")]);
    let hashes = node.files(Lane::Slow, Source::Hashes(link)).await;
    assert_eq!(hashes, [ok("link", &sha256(b"x\r\n\n\n"))]);
    let paths = node.files(Lane::Slow, Source::Paths(asked)).await;
    let same = ["d/a:1", "d/empty", "d/secret"].map(|name| ok(name, name));
    assert_eq!(paths, [&same[..], &[ok("link", "d/lines")]].concat());
    let tree =
        |root| Source::Tree { root: node.paths(&[root]).remove(0), skip: vec!["sec*".into()] };
    let expected = [ok("d/a:1", "60"), ok("d/empty", ""), ok("d/lines", "x\r\n\n")];
    assert_eq!(node.files(Lane::Slow, tree("d")).await, expected);
    assert_eq!(node.files(Lane::Slow, tree("absent")).await, []);

    let script = "cat; printf %s \"$0\"; echo oops >&2; exit 3";
    let sources = [command(&["sh", "-c", script, "$(id) '\n"]), command(&["no-such-program"])];
    let answers = node.link.read(Lane::Slow, &sources).await.unwrap();
    let output = Output { status: 3, stdout: "$(id) '\n".into(), stderr: "oops".into() };
    assert_eq!(answers[0], Answer::Output(output));
    assert!(matches!(&answers[1], Answer::Output(Output { status: 127, .. })));
}

/// A line that is missing or has no end must never shift a value to the next file.
async fn keeps_first_lines_in_place(node: &Node) {
    node.write("l/a", "1\nmore\n");
    node.write("l/c", "3\n");
    let asked = Source::FirstLines(node.paths(&["l/a", "l/b", "l/c"]));
    let [a, c] = [ok("l/a", "1\nmore"), ok("l/c", "3")];
    assert_eq!(node.files(Lane::Fast, asked.clone()).await, [a.clone(), c.clone()]);
    for b in ["2", ""] {
        node.write("l/b", b);
        node.link.retry();
        assert_eq!(
            node.files(Lane::Fast, asked.clone()).await,
            [a.clone(), ok("l/b", b), c.clone()]
        );
    }
    node.write("l/b", "\n");
    node.link.retry();
    assert_eq!(
        node.link.read(Lane::Fast, &[asked]).await.unwrap(),
        [Answer::Lines("1\n\n3\n".into())]
    );
}

async fn keeps_odd_names_and_contents_apart(node: &Node) {
    let forged = format!("1\n\n==> {} <==\n99\n", node.path("o/b").display());
    let odd = ["o/$(id) `id`;", "o/it's\\", "o/new\nline <==\n"];
    odd.iter().for_each(|name| node.write(name, name.trim_end()));
    node.write("o/a", &forged);
    node.write("o/b", "2");
    node.write(b"o/\xff", b"nul\0\xfe");
    let a = ok("o/a", "1\n\n==> o/b <==\n99");
    let [shell, quote, line] = odd.map(|name| ok(name, name.trim_end()));
    let expected =
        [shell, a.clone(), ok("o/b", "2"), quote, line, ok("o/\u{fffd}", "nul\0\u{fffd}")];
    assert_eq!(node.files(Lane::Slow, Source::Files(node.paths(&["o/*"]))).await, expected);
    let patterns = node.paths(&["o/$(id) `id`*", "o/it's\\*"]);
    assert_eq!(node.files(Lane::Slow, Source::Hashes(patterns)).await.len(), 2);
    let contents = node.files(Lane::Slow, Source::Contents(node.paths(&["o/*"]))).await;
    assert_eq!(contents[5].1, Err(Unread::Failed("not UTF-8 text".into())));

    fs::remove_file(node.path("o/b")).unwrap();
    assert_eq!(node.files(Lane::Slow, Source::Files(node.paths(&["o/a", "o/b"]))).await, [a]);
}

async fn passes_any_bytes_to_a_write(node: &Node) {
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    let noise = (0..300_000).map(|_| random.random()).collect();
    for stdin in [Vec::new(), b"-n %s \\0 \\c\x001\n\n".to_vec(), noise] {
        let output = node.run("cat >\"$0/got\"; echo done", stdin.clone(), 60.0).await.unwrap();
        assert_eq!((output.status, &*output.stdout), (0, "done\n"));
        assert!(fs::read(node.path("got")).unwrap() == stdin);
    }
    let unread = node.run("exit 4", vec![b'x'; 200_000], 60.0).await.unwrap();
    assert_eq!(unread.status, 4);
}

async fn does_it_all(shell: &str) {
    let node = Node::with(shell);
    answers_every_kind_of_source(&node).await;
    keeps_first_lines_in_place(&node).await;
    keeps_odd_names_and_contents_apart(&node).await;
    passes_any_bytes_to_a_write(&node).await;
}

#[tokio::test]
async fn sh_does_it_all() {
    does_it_all("sh").await;
}

#[tokio::test]
async fn bash_does_it_all() {
    does_it_all("bash").await;
}

#[tokio::test]
#[ignore = "needs busybox: tests/run"]
async fn busybox_does_it_all() {
    does_it_all("busybox").await;
}

#[tokio::test]
async fn a_hung_file_costs_only_itself_and_is_set_aside() {
    let node = Node::with("sh");
    node.write("a", "1\n");
    node.fifo("b");
    node.write("c", "3\n");
    let source = Source::Files(node.paths(&["a", "b", "c"]));
    let expected = [ok("a", "1"), ("b".into(), Err(Unread::TimedOut)), ok("c", "3")];
    assert_eq!(node.files(Lane::Fast, source.clone()).await, expected);
    eventually(|| !node.has_reader("b")).await;

    fs::remove_file(node.path("b")).unwrap();
    node.write("b", "2\n");
    assert_eq!(node.files(Lane::Fast, source.clone()).await, expected);
    node.link.retry();
    assert_eq!(node.files(Lane::Fast, source).await[1], ok("b", "2"));
}

#[tokio::test]
async fn a_hung_command_is_ended_and_delays_no_other_lane() {
    let node = Node::with("sh");
    let (pid, echo) = (node.path("pid"), [command(&["echo"])]);
    let hang = [command(&["sh", "-c", "echo $$ >\"$0\"; exec sleep 600", pid.to_str().unwrap()])];
    let started = || fs::read_to_string(&pid).is_ok_and(|pid| pid.ends_with('\n'));
    tokio::select! {
        answer = node.link.read(Lane::Slow, &hang) => panic!("{answer:?}"),
        _ = async { eventually(started).await; node.link.read(Lane::Fast, &echo).await.unwrap() } => {}
    }
    let status = format!("/proc/{}/stat", fs::read_to_string(&pid).unwrap().trim());
    eventually(|| !fs::read_to_string(&status).is_ok_and(|stat| !stat.contains(") Z"))).await;
    let answers = node.link.read(Lane::Slow, &echo).await.unwrap();
    assert!(matches!(&answers[0], Answer::Output(output) if output.stdout == "\n"));
}

#[tokio::test]
async fn endless_output_costs_only_its_source() {
    let node = Node::with("sh");
    let sources = [command(&["yes"]), Source::Files(vec!["/dev/zero".into(), "/dev/null".into()])];
    let answers = node.link.read(Lane::Slow, &sources).await.unwrap();
    assert_eq!(answers[0], Answer::Unread(Unread::TooLarge));
    let Answer::Files(entries) = &answers[1] else { panic!("{answers:?}") };
    assert_eq!([&entries[0].text, &entries[1].text], [&Err(Unread::TooLarge), &Ok(String::new())]);
}

#[tokio::test]
async fn a_write_that_we_give_up_on_still_runs_to_its_end() {
    let node = Node::with("sh");
    node.fifo("go");
    let result = node.run("cat \"$0/go\" >\"$0/done\"", Vec::new(), 0.2).await;
    assert!(matches!(result, Err(WriteError::Lost(_))), "{result:?}");
    fs::write(node.path("go"), "whole").unwrap();
    eventually(|| fs::read(node.path("done")).is_ok_and(|text| text == b"whole")).await;
}

#[test]
fn a_write_that_is_cut_anywhere_never_starts() {
    use std::io::{Read, Write};

    let words = ["echo", "it 'ran'"].map(String::from);
    let (request, input) = job::write(&words, false, b"a\0b\n");
    let request = [b"{\n", &*request, b"}\n"].concat();
    for cut in 0..=request.len() + input.len() {
        let mut shell =
            Command::new("sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut to, mut from) = (shell.stdin.take().unwrap(), shell.stdout.take().unwrap());
        to.write_all(include_bytes!("prelude.sh")).unwrap();
        to.write_all(&request[..cut.min(request.len())]).unwrap();
        if cut > request.len() {
            from.read_exact(&mut [0]).unwrap();
            to.write_all(&input[..cut - request.len()]).unwrap();
        }
        drop(to);
        let said = std::io::read_to_string(from).unwrap();
        shell.wait().unwrap();
        assert_eq!(said.contains("ran"), cut == request.len() + input.len(), "cut at {cut}");
    }
}
