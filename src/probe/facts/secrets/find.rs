//! Finding the secrets in a line, by their names and by their shapes.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::names::{Promise, is_common_variable, promise};

macro_rules! expression {
    ($($part:expr),+ $(,)?) => {
        LazyLock::new(|| Regex::new(concat!($($part),+)).expect("the expression is sound"))
    };
}

/// Tokens and password hashes that their makers give a recognisable form. A group, where one
/// matches, is the secret part.
static SHAPES: LazyLock<Regex> = expression!(
    r#"(?-u:\b)(?:gh[pousr]_|github_pat_|gl[a-z]{2,4}-|xox[a-z]-|[sr]k[-_]|hf_|hv[sbr]\.|tskey-"#,
    r#"|glsa_|pypi-|npm_|nvapi-|dckr_pat_|AIza|ya29\.)[A-Za-z0-9_.-]{16,}"#,
    r#"|(?-u:\b)A[KS]IA[A-Z0-9]{16}"#,
    r#"|(?-u:\b)eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{8,}"#,
    r#"|\\?\$(?:[1567]|2[abxy]?|g?y|apr1|argon2[id]+|scrypt|sha1|md5|pbkdf2[a-z0-9-]*)\\?\$[^ \t"':]{4,}"#,
    r#"|\{(?:S?SHA[0-9]*|S?MD5|CRYPT)\}[^ \t"']+"#,
    r#"|grub\.pbkdf2\.[0-9A-Za-z.]+"#,
    r#"|(?:hooks\.slack\.com/services|/api/webhooks|/webhookb2)/([^ \t"']+)"#,
    r#"|(?-u:\b)(?:Bearer|bearer|Basic) +([A-Za-z0-9._~+/-]*[0-9A-Z=][A-Za-z0-9._~+/=-]{5,})"#,
    r#"|(?-u:\b)(?:ipmitool .*-P|sshpass +-p|ldap[a-z]+ .*-w) *("[^"]*"|'[^']*'|[^ \t$][^ \t]*)"#,
    r#"|(?-u:\b)(?:mysql|mariadb)[a-z]* (?:.* )?-p([^ \t$][^ \t]*)"#,
    r#"|(?:^| )(?:-u|-U|--user|--proxy-user)[ =]*[^ \t:]+:([^ \t]+)"#,
    r#"|(?-u:\b)(?:ipmi-?[a-z-]+|racadm) (?:.* )?-p +([^ \t$][^ \t]*)"#,
    r#"|(?-u:\b)snmp[a-z]+ (?:.* )?-[cAX] *([^ \t$][^ \t]*)"#,
    r#"|(?-u:\b)(?:echo|printf) +([^|]*[^| ]) *\| *(?:sudo +)?(?:/[a-z/]*)?(?:chpasswd|passwd|kinit)"#,
    r#"|(?:(?-u:\b)user(?:name)?=|-U +)[^ \t%,]+%([^ \t]+)"#,
    r#"|(?-u:\b)user +set +password +[0-9]+ +([^ \t]+)"#,
    r#"|(?-u:\b)(?:login|user|username) +[^ \t]+ +(?:password|passwd) +([^ \t]+)"#,
);

/// `user:password@host`. A password may hold any sign, so it runs to the last `@`.
static LOGIN: LazyLock<Regex> = expression!(
    r#"://[^ \t/:]*:(?<password>[^ \t]+)@|https?://(?<token>[^ \t/:@]{7,})@"#,
    r#"|[A-Za-z0-9_]:(?<bare>[^ \t/][^ \t]*)@(?<host>[A-Za-z][A-Za-z0-9]*|[0-9]+\.[0-9]+\.|\[)"#,
);

/// Lustre's addresses, such as `mgs1@o2ib:mgs2@o2ib`, look like a login.
static LNET: LazyLock<Regex> = expression!("^(?:o2ib|tcp|gni|kfi|efa|ptlf?|lo)[0-9]*$");

static RANDOM: LazyLock<Regex> = expression!("[A-Za-z0-9+]{24,}");

/// A name, and what parts it from a value.
static SETTING: LazyLock<Regex> =
    expression!(r#"(?<name>[A-Za-z0-9_.-]+)(?<sign>["'\]]?[ \t]*(?:=>|:=|[=:])[ \t]*|>|[ \t]+)"#);

/// One word, as a shell would part it.
static WORD: LazyLock<Regex> = expression!(r#"^(?:"(?:[^"\\]|\\.)*"?|'[^']*'?|\\.|[^ \t])+"#);

/// What may stand before a name that begins a setting.
static OPENING: LazyLock<Regex> =
    expression!(r"(?i)^[ \t#;]*(?:(?:export|set|setenv|option)[ \t]+)?$");

/// The bytes of `line` that are secret, in order and apart. In an `environment`, whose variables
/// may have any name, all but the common ones count.
pub fn secrets_in(line: &str, environment: bool) -> Vec<Range<usize>> {
    let environment = environment || line.trim_start().to_ascii_lowercase().starts_with("setenv");
    let shapes = SHAPES.captures_iter(line).filter_map(|it| it.iter().flatten().last());
    let random = RANDOM.find_iter(line).filter(|run| is_random(run.as_str()));
    let mut found: Vec<_> = shapes.chain(random).map(|part| part.range()).collect();
    found.extend(logins(line));
    found.extend(named(line, environment));
    found.sort_by_key(|span| span.start);
    found.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    found
}

/// Names in mixed case have few digits, and hex has one case.
fn is_random(run: &str) -> bool {
    let kinds = [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase];
    kinds.iter().all(|kind| run.bytes().filter(kind).count() >= 2)
}

fn logins(line: &str) -> impl Iterator<Item = Range<usize>> {
    LOGIN.captures_iter(line).filter_map(|login| {
        let secret = ["password", "token", "bare"].iter().find_map(|name| login.name(name))?;
        let is_lustre = login.name("host").is_some_and(|host| LNET.is_match(host.as_str()));
        (!is_lustre).then(|| secret.range())
    })
}

fn named(line: &str, environment: bool) -> impl Iterator<Item = Range<usize>> {
    SETTING.captures_iter(line).filter_map(move |setting| {
        let (name, sign) = (setting.name("name")?, setting.name("sign")?);
        let (before, rest) = (&line[..name.start()], &line[sign.end()..]);
        let (name, assigns) = (name.as_str(), sign.as_str().contains('='));
        let is_variable = environment && assigns && !is_common_variable(name);
        let promise = if is_variable { Promise::Secret } else { promise(name)? };
        let word = WORD.find(rest)?.as_str();
        let is_option = name.starts_with('-');
        // Without `=`, most such words are prose or the end of a path.
        let sets = match sign.as_str().trim() {
            "=" if sign.len() > 1 && sign.as_str().starts_with('=') => {
                !word.trim_end_matches('=').contains('=')
            }
            ">" => before.ends_with('<') && rest.contains("</") && !rest.starts_with('<'),
            _ if assigns => true,
            "" if is_option => !word.starts_with('-'),
            "" if before.contains(['#', ';']) => {
                let is_prose = before.ends_with(' ') && word.chars().all(char::is_alphabetic);
                OPENING.is_match(before) && word == rest && !is_prose
            }
            "" => OPENING.is_match(before),
            // Slurm counts licences as `Licenses=abaqus_tokens:100`.
            _ if before.ends_with(['=', ',']) && name.ends_with('s') => {
                !word.starts_with(char::is_numeric)
            }
            // nsswitch.conf lists where users are looked up.
            _ if name == "passwd"
                && rest.split_whitespace().any(|it| it == "files" || it == "sss") =>
            {
                false
            }
            _ => !before.ends_with('/') && !word.starts_with("//"),
        };
        let length = if sign.as_str() == ">" {
            rest.find("</").unwrap_or(rest.len())
        } else if before.ends_with(['?', '&']) {
            word.find(['&', '"', '\'']).filter(|at| *at > 0).unwrap_or(word.len())
        } else if word.ends_with(['"', '\'', ',']) || is_option {
            word.len()
        } else {
            unquoted(rest, word.len())
        };
        (sets && promise.is_kept_by(word)).then(|| sign.end()..sign.end() + length)
    })
}

/// A value without quotes may hold spaces, so it runs to the next setting, option or comment.
fn unquoted(rest: &str, first: usize) -> usize {
    let more = rest[first..].split_inclusive([' ', '\t']);
    let own = more.take_while(|word| !word.contains('=') && !word.starts_with(['-', '#']));
    rest[..first + own.map(str::len).sum::<usize>()].trim_end().len()
}
