//! Standing approvals: what an admin has confirmed once, for the watcher to do unattended.

mod drains;
mod gate;
mod store;
mod terms;

pub use drains::{HeldBack, tend_drains};
pub use gate::{carry_out, in_force, require_success};
pub use store::{
    Approval, ApprovalKind, ApprovalSignature, ChangedWeight, ChangedWeights, approval_of, folders,
    kind_of,
};
pub use terms::{
    AskedApproval, DraftApproval, ListedApproval, confirm, draft, find, list, may_second, revoke,
    run_line, second,
};
