//! Slurm's reasons for waiting that need no figures, in plain words.

/// Those that pass by themselves.
pub const PASSING: [(&str, &str); 21] = [
    ("", "the scheduler has not looked at it yet"),
    ("SchedDefer", "the scheduler has put off looking at it"),
    ("Prolog", "its prolog is still running"),
    ("Cleaning", "it was put back in the queue, and its last run is still being cleaned up"),
    ("FrontEndDown", "no front-end node is up"),
    ("Constraints", "no nodes with the features that it asks for are free"),
    ("BurstBufferResources", "the burst buffer has no room for it"),
    ("BurstBufferStageIn", "its files are being copied to the burst buffer"),
    ("PowerNotAvail", "the cluster's power cap leaves too little for it"),
    ("PowerReserved", "the power that it needs is reserved"),
    ("MaxPoweredUpNodes", "it needs sleeping nodes, and as many as may be are powered up"),
    ("MpiPortsBusy", "the MPI ports that it needs are in use"),
    ("NvidiaImexChannels", "no NVIDIA IMEX channel is free"),
    ("FedJobLock", "another cluster of the federation is trying to start it"),
    ("AccountingPolicy", "a limit of its account or QOS holds it back; Slurm does not say which"),
    ("AssociationJobLimit", "its account has as many jobs as it may"),
    ("AssociationResourceLimit", "its account is at a limit on resources"),
    ("AssociationTimeLimit", "its account is at a limit on time"),
    ("QOSJobLimit", "its QOS has as many jobs as it may"),
    ("QOSResourceLimit", "its QOS is at a limit on resources"),
    ("QOSTimeLimit", "its QOS is at a limit on time"),
];

/// Those that last until someone acts.
pub const LASTING: [(&str, &str); 13] = [
    ("JobHeldUser", "its user, or a coordinator, holds it; `scontrol release` lets it go"),
    ("JobHeldAdmin", "an admin holds it; an admin's `scontrol release` lets it go"),
    ("JobHoldMaxRequeue", "it was requeued too often, and is held until `scontrol release`"),
    ("InvalidAccount", "its account no longer exists, or its user is no longer in it"),
    ("InvalidQOS", "its QOS no longer exists, or its user may no longer use it"),
    ("QOSUsageThreshold", "its account has used more than its QOS's usage threshold allows"),
    ("ReservationDeleted", "its reservation was deleted, so it is held"),
    ("ReservationInvalid", "it cannot use the reservation that it asks for"),
    ("BurstBufferOperation", "an operation on its burst buffer failed"),
    ("DeadLine", "it can no longer finish before its deadline"),
    ("SystemFailure", "Slurm, a file system or the network failed when it was started"),
    ("JobLaunchFailure", "it could not be launched"),
    ("InactiveLimit", "its srun or salloc stopped answering"),
];
