//! What a simulated node shows of its health and its parts: counters, the kernel's log, serials.

use jiff::Timestamp;

use super::faults::PlantedFault;
use super::files::Image;
use super::hardware::{SOCKETS, ServerModel};
use super::layout::{DemoMachine, chance};
use super::node::BOOTED;
use crate::model::Text;

const DAY: i64 = 86_400;
const EDAC: &str = "/sys/devices/system/edac/mc";
const PORT: &str = "/sys/class/infiniband/mlx5_0/ports/1/counters";
const MODULES_OF_A_SOCKET: usize = 8;
/// The module of the first socket that fails, and the GPU that does.
const BAD_MODULE: usize = 3;
const BAD_GPU: usize = 2;
const XID_EVERY: i64 = 4 * 3_600;

fn module_label(socket: usize, module: usize) -> String {
    format!("DIMM_{}{}", char::from(b'A' + socket as u8), module + 1)
}

fn module_mb(model: &ServerModel) -> u64 {
    (model.memory_kb / 1024 / (SOCKETS * MODULES_OF_A_SOCKET) as u64).next_power_of_two()
}

fn gpu_address(gpu: usize) -> String {
    format!("{:02x}:00", 0x41 + 0x20 * gpu)
}

fn serial(machine: &DemoMachine, part: &str) -> String {
    format!("D{:07X}", (chance((part, machine.place)) * f64::from(1 << 28)) as u32)
}

/// What every healthy node has.
pub fn install(image: &mut Image) {
    for socket in 0..SOCKETS {
        image.folder(&format!("{EDAC}/mc{socket}"), &[("ce_count", "0"), ("ue_count", "0")]);
        for module in 0..MODULES_OF_A_SOCKET {
            let label = module_label(socket, module);
            let files = [("dimm_label", &*label), ("dimm_ce_count", "0"), ("dimm_ue_count", "0")];
            image.folder(&format!("{EDAC}/mc{socket}/dimm{module}"), &files);
        }
    }
    for counter in ["symbol_error", "port_rcv_errors", "link_downed", "link_error_recovery"] {
        image.set(format!("{PORT}/{counter}"), "0");
    }
    image.folder("/sys/class/infiniband/mlx5_0", &[("hca_type", "MT4123")]);
    image.set("/sys/class/dmi/id/board_name", "DB-2S");
    image.set("/run/slurmd.pid", "1717");
    image.set("/proc/1717/comm", "slurmd");
}

/// The files that differ from node to node, or with the time.
pub fn files(machine: &DemoMachine, now: Timestamp) -> Vec<(String, String)> {
    let mut files = Vec::new();
    let mut set = |path: &str, text: String| files.push((path.to_owned(), text + "\n"));
    // The site clears its counters each night, so a faulty one never reaches its ceiling.
    let today = now.as_second() % DAY;
    let few = |what: &str, most: f64| (chance((what, machine.place)) * most) as i64;
    let corrected = match machine.has(PlantedFault::FailingMemory) {
        true => 900 + today / 6,
        false => few("corrected", 4.0),
    };
    let module =
        if machine.has(PlantedFault::FailingMemory) { BAD_MODULE } else { machine.place % 4 };
    set(&format!("{EDAC}/mc0/ce_count"), corrected.to_string());
    set(&format!("{EDAC}/mc0/dimm{module}/dimm_ce_count"), corrected.to_string());
    if machine.has(PlantedFault::FlappingLink) {
        set(&format!("{PORT}/link_downed"), (14 + today / 900).to_string());
    }
    set("/sys/class/dmi/id/product_serial", serial(machine, "system"));
    set("/sys/class/dmi/id/board_serial", serial(machine, "board"));
    let guid = format!("0200:0000:0000:{:04x}", machine.place + 1);
    set("/sys/class/infiniband/mlx5_0/node_guid", guid);
    files
}

fn kernel_log(machine: &DemoMachine, now: Timestamp) -> String {
    let mut log =
        "<6>[    9.120034] mlx5_core 0000:21:00.0: Port module event: Cable plugged\n".to_owned();
    let latest = now.as_second() / XID_EVERY * XID_EVERY - BOOTED as i64;
    for time in
        [latest - XID_EVERY, latest].into_iter().filter(|_| machine.has(PlantedFault::FailingGpu))
    {
        log += &format!(
            "<4>[{time}.000000] NVRM: Xid (PCI:0000:{}): 48, pid=4242, name=python, An uncorrectable \
             double bit error (DBE) has been detected on GPU in the framebuffer at partition 6\n",
            gpu_address(BAD_GPU)
        );
    }
    log
}

fn memory_devices(machine: &DemoMachine) -> String {
    let device = |at: usize| {
        let (socket, module) = (at / MODULES_OF_A_SOCKET, at % MODULES_OF_A_SOCKET);
        let label = module_label(socket, module);
        let size = match machine.has(PlantedFault::Repaired) && at == MODULES_OF_A_SOCKET {
            true => "No Module Installed".to_owned(),
            false => format!("{} GB", module_mb(machine.model) / 1024),
        };
        format!(
            "Memory Device\n\tSize: {size}\n\tLocator: {label}\n\tManufacturer: Demo\n\t\
             Serial Number: {}\n\tPart Number: DM-3200R\n\n",
            serial(machine, &label)
        )
    };
    (0..SOCKETS * MODULES_OF_A_SOCKET).map(device).collect()
}

/// A field of `nvidia-smi --query-gpu` or `--query-remapped-rows` that is about health or identity.
pub fn gpu_field(machine: &DemoMachine, gpu: usize, field: &str) -> Option<String> {
    let is_bad = machine.has(PlantedFault::FailingGpu) && gpu == BAD_GPU;
    Some(match field {
        "pci.bus_id" | "gpu_bus_id" => format!("00000000:{}.0", gpu_address(gpu).to_uppercase()),
        "serial" => serial(machine, &format!("gpu{gpu}")),
        "remapped_rows.uncorrectable" => if is_bad { "2" } else { "0" }.to_owned(),
        "remapped_rows.pending" | "remapped_rows.failure" => "No".to_owned(),
        _ if field.starts_with("ecc.errors.") => "0".to_owned(),
        _ if field.starts_with("clocks_throttle_reasons.hw_") => "Not Active".to_owned(),
        _ => return None,
    })
}

/// What a program prints, if it is one that the health probes or the vendor's report run.
pub fn program(machine: &DemoMachine, words: &[Text], now: Timestamp) -> Option<String> {
    let words: Vec<&str> = words.iter().map(|word| &**word).collect();
    Some(match words[..] {
        ["dmesg", ..] => kernel_log(machine, now),
        ["dmidecode", ..] => memory_devices(machine),
        ["date", "+%s"] => format!("{}\n", now.as_second()),
        ["stat", "-f", "-c", _, "--", ref points @ ..] => {
            let free = 400_000 + (chance(("free", machine.place)) * 400_000.0) as u64;
            points.iter().map(|it| format!("1000000 {free} {free} 500000 430000 {it}\n")).collect()
        }
        // No unit has failed, shared mounts answer, no process is stuck, and GPUs have no NVLink.
        ["systemctl", "--failed", ..] => String::new(),
        ["sh", "-c", script, ..] if script.contains("stat -f") || script.contains("]*/stat") => {
            String::new()
        }
        ["nvidia-smi", "nvlink", _] if machine.model.gpus > 0 => String::new(),
        _ => return None,
    })
}
