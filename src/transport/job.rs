//! The pieces of a request as shell text, and what their replies mean. See `prelude.sh`.

use std::io::Write;

use memchr::memmem;

use super::shell::JobReply;
use crate::model::Text;
use crate::model::request::Unread;

/// The most that one file may hold.
pub const FILE_LIMIT: usize = 4 << 20;
const ABSENT: [&str; 2] = ["No such file or directory", "Not a directory"];

/// What is wanted of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Want {
    Bytes,
    Hash,
    Path,
}

/// `None` for a file that does not exist.
pub type Found = Option<Result<Vec<u8>, Unread>>;

fn push_word(script: &mut Vec<u8>, word: &[u8]) {
    script.extend(b" '");
    for (at, piece) in word.split(|&byte| byte == b'\'').enumerate() {
        script.extend(if at == 0 { &b""[..] } else { br"'\''" });
        script.extend(piece);
    }
    script.push(b'\'');
}

pub fn line<'a>(start: &str, words: impl IntoIterator<Item = &'a [u8]>, end: &str) -> Vec<u8> {
    let words = words.into_iter();
    let mut script = Vec::with_capacity(64 * (1 + words.size_hint().0));
    script.extend(start.as_bytes());
    words.for_each(|word| push_word(&mut script, word));
    script.extend(end.as_bytes());
    script.push(b'\n');
    script
}

pub fn is_pattern(path: &str) -> bool {
    memchr::memchr3(b'*', b'?', b'[', path.as_bytes()).is_some()
}

/// A pattern that matches nothing stands for itself, and reading it tells absent from denied.
pub fn expand(pattern: &str) -> Vec<u8> {
    let mut script = b"k_list ''".to_vec();
    for byte in pattern.bytes() {
        match byte {
            b'\'' => script.extend(br"\'"),
            _ if byte.is_ascii_alphanumeric() || b"/._-*?[]!".contains(&byte) => script.push(byte),
            _ if byte.is_ascii() => script.extend([b'\'', byte, b'\'']),
            _ => script.push(byte),
        }
    }
    script.push(b'\n');
    script
}

pub fn walk(root: &str, skip: &[Text]) -> Vec<u8> {
    let pruned = skip.iter().flat_map(|name| ["-name", name, "-prune", "-o"]);
    let words = [root].into_iter().chain(pruned).map(str::as_bytes);
    line("k_tool find -H", words, " -type f -perm -400 -print0")
}

/// The names from `expand` or `walk`. Folders that could not be entered are among them, so that
/// they show as denied.
pub fn listed(reply: &JobReply) -> Result<Vec<Vec<u8>>, Unread> {
    let names = reply.output.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let shut: Vec<_> = reply.errors.lines().filter_map(complaint).collect();
    if reply.status > 1 || (reply.status == 1 && shut.is_empty()) {
        return Err(failure(reply));
    }
    let mut names: Vec<_> =
        names.chain(shut.iter().map(|(path, _)| path.as_bytes())).map(Vec::from).collect();
    names.sort_unstable();
    Ok(names)
}

/// Without headings, which would be nine tenths of a round of sensors.
pub fn first_lines(paths: &[Text]) -> Vec<u8> {
    line("k_tool head -q -n 1 --", paths.iter().map(|path| path.as_bytes()), "")
}

/// No file gives two lines, so if there are as many lines as files, each is in its place.
pub fn lines(reply: JobReply, files: usize) -> Option<String> {
    let count = memchr::memchr_iter(b'\n', &reply.output).count();
    String::from_utf8(reply.output).ok().filter(|_| reply.status == 0 && count == files)
}

pub fn nothing() -> Vec<u8> {
    b"k_end 0\n".to_vec()
}

pub fn command(words: &[Text]) -> Vec<u8> {
    line("k_run", words.iter().map(|word| word.as_bytes()), " </dev/null")
}

/// A request to run a program, and its input, to be sent once the shell asks for it.
pub fn write(words: &[String], sudo: bool, stdin: &[u8]) -> (Vec<u8>, Vec<u8>) {
    // `%s` prints nothing: it guards a first dash and the last newlines.
    let mut input = b"%s".to_vec();
    for &byte in stdin {
        match byte {
            b'%' | b'\\' => input.extend([byte, byte]),
            // No variable holds a NUL, and bash and dash use the others as their own marks.
            0 | 1 | 0x7f..=0x88 => drop(write!(input, "\\{byte:03o}")),
            _ => input.push(byte),
        }
    }
    input.extend(b"%s");
    let start = format!("k_write {} '{}'", input.len(), if sudo { "sudo" } else { "" });
    (line(&start, words.iter().map(String::as_bytes), ""), input)
}

impl Want {
    /// Whether a tool that is given many files will name this one as it is.
    pub fn can_share_job(self, name: &[u8]) -> bool {
        let plain = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'\'' | b'\\');
        self != Self::Path && name.starts_with(b"/") && name.iter().all(plain)
    }

    /// One process reads all the files: `head`, since it bounds each and changes no byte.
    pub fn script<'a>(self, names: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
        match self {
            Self::Bytes => line(&format!("k_tool head -v -c {} --", FILE_LIMIT + 1), names, ""),
            Self::Hash => line("k_tool sha256sum --", names, ""),
            Self::Path => line("k_path", names, ""),
        }
    }

    /// The reply to a job of one file, which is never ambiguous.
    pub fn one(self, name: &[u8], reply: &JobReply) -> Found {
        if reply.status != 0 {
            return match reply.status {
                1 | 2 => refusal(reply.errors.rsplit(": ").next().unwrap_or_default()),
                _ => Some(Err(failure(reply))),
            };
        }
        let output = &*reply.output;
        let value = match self {
            Self::Bytes => {
                output.strip_prefix(&*[b"==> ", name, b" <==\n"].concat()).or_else(|| {
                    // Newer versions of head quote an odd name.
                    Some(&output[memmem::find(output, b" <==\n")? + 5..])
                })
            }
            Self::Hash => output.strip_prefix(b"\\").unwrap_or(output).get(..64),
            Self::Path => output.strip_suffix(b"\n"),
        };
        Some(value.ok_or_else(|| failure(reply)).and_then(bounded))
    }

    /// The reply to a job of many files. `None` unless it has exactly one reading, as when a file
    /// holds what looks like a heading: then each file must be asked for alone.
    pub fn many(self, names: &[&[u8]], reply: &JobReply) -> Option<Vec<Found>> {
        let mut complaints = reply.errors.lines().peekable();
        let mut parts = self.parts(&reply.output)?.into_iter();
        let mut found = Vec::with_capacity(names.len());
        for &name in names {
            let about =
                |line: &&str| complaint(line).is_some_and(|(path, _)| path.as_bytes() == name);
            let mut part = || parts.next().filter(|(named, _)| *named == name);
            found.push(match complaints.next_if(about) {
                None => Some(bounded(part()?.1)),
                Some(line) => {
                    let reason = complaint(line)?.1;
                    if self == Self::Bytes && was_opened(line, reason) {
                        part()?;
                    }
                    refusal(reason)
                }
            });
        }
        let whole = reply.status == i32::from(!reply.errors.is_empty());
        (whole && parts.next().is_none() && complaints.next().is_none()).then_some(found)
    }

    /// Each name in the output, with its value.
    fn parts(self, output: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
        if output.is_empty() {
            return Some(Vec::new());
        }
        if self == Self::Hash {
            let lines = output.strip_suffix(b"\n")?.split(|&byte| byte == b'\n');
            return lines.map(|line| Some((line.get(66..)?, line.get(..64)?))).collect();
        }
        // BusyBox begins with an empty line if the first file did not open.
        let output = output.strip_prefix(b"\n").unwrap_or(output).strip_prefix(b"==> ")?;
        let mut start = 0;
        let ends = memmem::find_iter(output, b"\n==> /").chain([output.len()]);
        ends.map(|end| {
            let part = output.get(std::mem::replace(&mut start, end + 5)..end)?;
            let heading = memchr::memchr(b'\n', part)?;
            Some((part[..heading].strip_suffix(b" <==")?, &part[heading + 1..]))
        })
        .collect()
    }
}

fn bounded(value: &[u8]) -> Result<Vec<u8>, Unread> {
    if value.len() > FILE_LIMIT { Err(Unread::TooLarge) } else { Ok(value.to_vec()) }
}

/// The path and the reason in "head: cannot open '/a' for reading: why", or in "head: /a: why".
fn complaint(line: &str) -> Option<(&str, &str)> {
    let (subject, reason) = line.split_once(": ")?.1.rsplit_once(": ")?;
    Some((subject[subject.find('/')?..].split('\'').next()?, reason))
}

/// Whether `head` got as far as the file's heading. GNU's says; of BusyBox's the reason tells.
fn was_opened(line: &str, reason: &str) -> bool {
    line.contains(": error reading '")
        || !(line.contains(": cannot open '")
            || ABSENT.contains(&reason)
            || reason == "Permission denied")
}

fn refusal(reason: &str) -> Found {
    match reason {
        _ if ABSENT.contains(&reason) => None,
        "Permission denied" | "Operation not permitted" => Some(Err(Unread::Denied)),
        "" => Some(Err(Unread::Failed("unreadable".to_owned()))),
        _ => Some(Err(Unread::Failed(reason.to_owned()))),
    }
}

/// The tool itself failed.
fn failure(reply: &JobReply) -> Unread {
    Unread::Failed(match reply.errors.lines().next() {
        Some(line) => line.chars().take(200).collect(),
        None => format!("no usable answer (status {})", reply.status),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn reply(output: &str, errors: &str) -> JobReply {
        JobReply {
            output: output.into(),
            status: (!errors.is_empty()).into(),
            errors: errors.into(),
        }
    }

    #[test]
    fn both_wordings_of_an_error_belong_to_their_file() {
        let gnu = "head: cannot open '/a' for reading: Permission denied\n\
                   head: error reading '/b:1': Input/output error";
        let busybox = "head: /a: Permission denied\nhead: /b:1: Input/output error";
        for errors in [gnu, busybox] {
            let reply = reply("==> /b:1 <==\n\n==> /c <==\n7\n", errors);
            let failed = Unread::Failed("Input/output error".into());
            assert_eq!(
                Want::Bytes.many(&[b"/a", b"/b:1", b"/c"], &reply).unwrap(),
                [Some(Err(Unread::Denied)), Some(Err(failed)), Some(Ok(b"7\n".to_vec()))]
            );
        }
    }

    #[test]
    fn a_reply_that_was_cut_short_is_not_believed() {
        let killed = JobReply { status: 137, ..reply("==> /a <==\n4", "") };
        assert_eq!(Want::Bytes.many(&[b"/a"], &killed), None);
        assert!(matches!(Want::Bytes.one(b"/a", &killed), Some(Err(Unread::Failed(_)))));
    }

    proptest! {
        #[test]
        fn no_reply_causes_a_panic(
            output in "(==> |/a| <==|\n|\\PC){0,24}",
            bytes: Vec<u8>,
            errors in "(head|: |/a|'|\n|\\PC){0,12}",
            status in 0..3,
        ) {
            for output in [output.into_bytes(), bytes] {
                let reply = JobReply { output, status, errors: errors.clone() };
                let _ = listed(&reply);
                for want in [Want::Bytes, Want::Hash, Want::Path] {
                    want.one(b"/a", &reply);
                    prop_assert!(want.many(&[b"/a"], &reply).is_none_or(|found| found.len() == 1));
                }
            }
        }
    }
}
