//! What ssh learns from the account that runs it, and `ssh -G` does not print.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::getuid;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::transport::child::{self, ChildLimits};

const LIMITS: ChildLimits = ChildLimits { deadline: Duration::from_secs(5), output_mb: 1 };
/// Long enough for a cluster's logins, and short enough to notice a `kinit`.
const FRESH: Duration = Duration::from_secs(10);

/// What `~` means to ssh: the home in the user database, whatever HOME is.
pub static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let mut getent = Command::new("getent");
    getent.args(["passwd", &getuid().as_raw().to_string()]);
    let entry = String::from_utf8(child::blocking_output(getent, LIMITS).ok()?.stdout).ok()?;
    entry.split(':').nth(5).map(PathBuf::from)
});

/// Most distributions turn GSSAPIAuthentication on, but ssh tries it only with a ticket.
#[derive(Default)]
pub struct Kerberos(Mutex<Option<(Instant, bool)>>);

impl Kerberos {
    pub async fn has_ticket(&self) -> bool {
        let mut known = self.0.lock().await;
        match *known {
            Some((when, has)) if when.elapsed() < FRESH => has,
            _ => {
                let has = look_for_ticket().await;
                *known = Some((Instant::now(), has));
                has
            }
        }
    }
}

async fn look_for_ticket() -> bool {
    let is_set = |name| std::env::var_os(name).is_some();
    let mut klist = Command::new("klist");
    klist.arg("-s");
    // With a client keytab, the library fetches a ticket when it needs one.
    is_set("KRB5_CLIENT_KTNAME")
        || match child::output(klist, LIMITS).await {
            Ok(output) => output.status.success(),
            Err(_) => {
                let usual = format!("/tmp/krb5cc_{}", getuid().as_raw());
                is_set("KRB5CCNAME") || Path::new(&usual).exists()
            }
        }
}
