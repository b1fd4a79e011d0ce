//! Standing approvals: what an admin has confirmed once, for the watcher to do unattended.

mod gate;
mod store;

pub use gate::{carry_out, in_force};
pub use store::{Approval, ApprovalKind, approval_of, folders, kind_of};
