//! The scripts under the shells that nodes have, on files in a scratch folder.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;

const HOSTILE: &str = "it's \"$(touch pwned)\" `id` * \\n %s \x1b[2J é";

/// A shell, and the only folder in which it finds programs first.
struct Node {
    disk: TempDir,
    tools: Option<TempDir>,
}

impl Node {
    fn system() -> Self {
        Self { disk: TempDir::new().unwrap(), tools: None }
    }

    fn busybox() -> Self {
        let tools = TempDir::new().unwrap();
        let install = Command::new("busybox").args(["--install", "-s"]).arg(tools.path()).status();
        assert!(install.unwrap().success());
        Self { tools: Some(tools), ..Self::system() }
    }

    fn path(&self, name: &str) -> String {
        self.disk.path().join(name).to_str().unwrap().to_owned()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn names(&self) -> usize {
        self.disk.path().read_dir().unwrap().count()
    }

    fn run(&self, run: Invocation) -> Outcome {
        let mut command = Command::new(&run.words[0]);
        if let Some(tools) = &self.tools {
            command.env("PATH", tools.path());
        }
        let here = |word: &String| if word == LOCK_FOLDER { self.path("") } else { word.clone() };
        command.args(run.words[1..].iter().map(here)).current_dir(&self.disk);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // A script that refuses does not read its input.
        let _ = child.stdin.take().unwrap().write_all(&run.stdin);
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap();
        outcome(Output { status, stdout: text(output.stdout), stderr: text(output.stderr) })
    }

    fn set(&self, from: &str, to: &str) -> Outcome {
        self.run(script(&Change::SetValue {
            path: self.path("v"),
            from: from.into(),
            to: to.into(),
        }))
    }

    fn replacing(&self, name: &str, from: Option<&str>, to: Option<&str>) -> Invocation {
        let (from, to) = (from.map(Into::into), to.map(Into::into));
        script(&Change::ReplaceFile { path: self.path(name), from, to })
    }

    fn lock(&self, token: &str) -> Outcome {
        self.run(script(&Change::Lock { token: token.into(), holder: format!("owner of {token}") }))
    }

    fn unlock(&self, token: &str) {
        let unlock = Change::Unlock { token: token.into(), files: vec![self.path("link")] };
        assert_eq!(self.run(script(&unlock)), Outcome::Done);
    }
}

fn moved(found: &str) -> Outcome {
    Outcome::Moved { found: found.into() }
}

#[track_caller]
fn fails(outcome: Outcome, words: &str) {
    assert!(
        matches!(&outcome, Outcome::Failed { reason } if reason.contains(words)),
        "{outcome:?}"
    );
}

fn values(node: &Node) {
    assert_eq!(node.set("1", "2"), moved("no such file"));
    for (shown, from) in
        [("4096\t87380  6\n", "4096 87380 6"), ("always [madvise] never\n", "madvise"), ("\n", "")]
    {
        fs::write(node.path("v"), shown).unwrap();
        assert_eq!(node.set("never", "x"), moved(from));
        assert_eq!(node.set(from, HOSTILE), Outcome::Done);
        assert_eq!(node.read("v"), format!("{HOSTILE}\n"));
        assert_eq!(node.set(HOSTILE, "-n"), Outcome::Done);
        assert_eq!(node.read("v"), "-n\n");
    }
    assert_eq!(node.names(), 1);
}

fn files(node: &Node) {
    let mode = |name| fs::metadata(node.path(name)).unwrap().permissions().mode() & 0o7777;
    let replace = |name, from, to| node.run(node.replacing(name, from, to));
    fs::write(node.path("a site"), "old").unwrap();
    fs::set_permissions(node.path("a site"), PermissionsExt::from_mode(0o440)).unwrap();
    symlink("a site", node.path("link")).unwrap();
    fs::write(node.path(".a site.kilter-99999999-abcdef"), "left by a power cut").unwrap();

    assert_eq!(replace("link", Some("older"), Some("new")), moved("other text"));
    assert_eq!(replace("link", None, Some("new")), moved("other text"));
    let cut_short =
        Invocation { stdin: b"ne".into(), ..node.replacing("link", Some("old"), Some("new")) };
    fails(node.run(cut_short), "did not arrive whole");
    assert_eq!((node.read("link").as_str(), node.names()), ("old", 2));

    assert_eq!(replace("link", Some("old"), Some(HOSTILE)), Outcome::Done);
    assert_eq!((node.read("a site").as_str(), mode("a site"), node.names()), (HOSTILE, 0o440, 2));
    assert!(Path::new(&node.path("link")).is_symlink());

    assert_eq!(replace("new.d/f", None, Some("")), Outcome::Done);
    assert_eq!((mode("new.d"), mode("new.d/f")), (0o755, 0o644));
    assert_eq!(replace("new.d/f", Some(""), None), Outcome::Done);
    assert!(!Path::new(&node.path("new.d/f")).exists());

    fails(replace("new.d", None, Some("x")), "not a regular file");
    fs::hard_link(node.path("a site"), node.path("twin")).unwrap();
    fails(replace("twin", Some(HOSTILE), Some("x")), "hard links");
}

fn locks(node: &Node) {
    assert_eq!(node.lock("a"), Outcome::Done);
    assert_eq!(node.lock("a"), Outcome::Done);
    node.unlock("b");
    assert_eq!(node.lock("b"), moved("owner of a"));
    node.unlock("a");
    node.unlock("a");
    for dead in ["1000 a long gone", "99999999999 a before the clock was set", "nonsense"] {
        symlink(dead, node.path("kilter.lock")).unwrap();
        let taken = std::thread::scope(|threads| {
            let rivals = ["b", "c", "d"].map(|token| threads.spawn(move || node.lock(token)));
            rivals.map(|rival| rival.join().unwrap() == Outcome::Done)
        });
        assert_eq!(taken.iter().filter(|taken| **taken).count(), 1, "{dead}");
        ["b", "c", "d"].into_iter().for_each(|token| node.unlock(token));
        assert_eq!(node.names(), 0);
    }

    // After a power cut, the writer's number may be another process's.
    fs::write(node.path("a site"), "").unwrap();
    symlink("a site", node.path("link")).unwrap();
    let cut = || fs::write(node.path(".a site.kilter-1-abcdef"), "").unwrap();
    cut();
    node.unlock("a");
    assert_eq!(node.names(), 2);
    assert_eq!(node.lock("b"), Outcome::Done);
    cut();
    node.unlock("a");
    assert_eq!(node.names(), 4, "the copy may be the other run's");
    node.unlock("b");
    assert_eq!(node.names(), 2);
}

#[test]
fn a_value_is_rechecked_by_its_words_and_written_as_data() {
    values(&Node::system());
}

#[test]
fn a_file_is_replaced_whole_through_its_link() {
    files(&Node::system());
}

#[test]
fn one_run_holds_the_lock_until_it_expires() {
    locks(&Node::system());
}

#[test]
#[ignore = "needs BusyBox: tests/run"]
fn busybox_does_the_same() {
    [values, files, locks].iter().for_each(|test| test(&Node::busybox()));
}

#[test]
fn silence_is_not_success() {
    fails(outcome(Output::default()), "gave no reason");
}
