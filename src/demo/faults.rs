//! What is wrong in the simulated room.

use super::hardware::{SOCKETS, XEON};
use super::layout::DemoMachine;
use super::software::{SITE_CONF, SITE_CONF_PATH};

/// Something that is wrong with a simulated node from the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlantedFault {
    /// Its rack is short of cold air.
    WarmAir,
    FailingFan,
    Down,
    /// Someone edited the site's sysctl file by hand.
    Swappiness,
    /// Someone ran `sysctl -w` and forgot.
    ShortTimeout,
    /// Back from the vendor with a new board, its defaults, and one memory module short.
    Repaired,
    /// A rollout has come this far.
    RolledOut,
    /// One module's corrected errors keep rising.
    FailingMemory,
    /// Its InfiniBand link goes down every quarter of an hour.
    FlappingLink,
    /// One GPU logs double-bit errors.
    FailingGpu,
}

/// Most faults fall on the first kind of compute node, which has the most peers to tell them by.
pub fn plant(machines: &mut [DemoMachine]) {
    let (size, xeons) =
        (machines.len(), machines.iter().filter(|m| m.model.product == XEON.product).count());
    let at = |percent: usize| xeons * percent / 100;
    let warm_rack = machines.get(at(70)).filter(|_| size >= 80).map(DemoMachine::rack);
    let gpus = machines.iter().position(|machine| machine.model.gpus > 0);
    // In a smaller room, few nodes would be left with nothing wrong.
    let is_large = size >= 120;
    for machine in machines {
        let place = machine.place;
        let planted = [
            (PlantedFault::WarmAir, Some(machine.rack()) == warm_rack),
            (PlantedFault::FailingFan, place == at(12)),
            (PlantedFault::Down, place == at(45) && size >= 4),
            (
                PlantedFault::Swappiness,
                (at(32)..at(32) + (xeons / 30).clamp(1, 13)).contains(&place),
            ),
            (PlantedFault::ShortTimeout, place == at(95)),
            (PlantedFault::Repaired, place == at(20)),
            (PlantedFault::RolledOut, place % 5 < 2 && size >= 16),
            (PlantedFault::FailingMemory, is_large && place == at(109)),
            (PlantedFault::FlappingLink, is_large && place == at(55)),
            (PlantedFault::FailingGpu, is_large && gpus.is_some_and(|first| place == first + 6)),
        ];
        machine.faults.extend(planted.iter().filter(|(_, here)| *here).map(|(fault, _)| *fault));
    }
}

/// The files in which a machine differs from its model's image.
pub fn files(machine: &DemoMachine) -> Vec<(String, String)> {
    let mut files = vec![("/proc/sys/kernel/hostname".to_owned(), format!("{}\n", machine.name))];
    let mut set =
        |path: &str, text: &str| files.push((path.to_owned(), format!("{}\n", text.trim_end())));
    let mut site = SITE_CONF.to_owned();
    let mut memory_kb = machine.model.memory_kb - machine.place as u64 % 3 * 260;
    for fault in &machine.faults {
        match fault {
            PlantedFault::Swappiness => {
                site = site.replace("vm.swappiness = 10", "vm.swappiness = 60");
                set("/proc/sys/vm/swappiness", "60");
            }
            PlantedFault::ShortTimeout => set("/proc/sys/net/ipv4/tcp_fin_timeout", "7"),
            PlantedFault::Repaired => {
                memory_kb = memory_kb / 16 * 15;
                set("/sys/class/dmi/id/bios_version", "1.6.5");
                set("/sys/kernel/mm/transparent_hugepage/enabled", "[always] madvise never");
                set("/sys/class/infiniband/mlx5_0/ports/1/rate", "100 Gb/sec (2X HDR)");
                for cpu in 0..SOCKETS * machine.model.cores {
                    set(
                        &format!("/sys/devices/system/cpu/cpufreq/policy{cpu}/scaling_governor"),
                        "powersave",
                    );
                    set(
                        &format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor"),
                        "powersave",
                    );
                }
            }
            PlantedFault::RolledOut => set("/proc/sys/net/ipv4/tcp_keepalive_time", "600"),
            PlantedFault::WarmAir | PlantedFault::FailingFan | PlantedFault::Down => {}
            PlantedFault::FailingMemory | PlantedFault::FlappingLink | PlantedFault::FailingGpu => {
            }
        }
    }
    set(SITE_CONF_PATH, &site);
    set("/proc/meminfo", &format!("MemTotal:       {memory_kb} kB\nSwapTotal:      0 kB"));
    files
}
