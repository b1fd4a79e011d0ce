//! A node's parts with their models and serial numbers, as its vendor asks for them.
//!
//! They are no facts: every node has its own, so there is nothing to compare, and most need root.

use super::facts::Shown;
use super::facts::command::{NO_SUCH_PROGRAM, complaint};
use crate::model::Text;
use crate::model::request::Source;

const DMI: &str = "/sys/class/dmi/id";
const NEEDS_ROOT: &str = "needs root; log in as root, or set `sudo = true` in the inventory";
/// What firmware says where the maker left a field blank.
const BLANKS: [&str; 9] = [
    "",
    "[N/A]",
    "N/A",
    "None",
    "Not Specified",
    "Unknown",
    "Default string",
    "To be filled by O.E.M.",
    "System Serial Number",
];

/// Something in a node that could be replaced.
#[derive(Debug, PartialEq)]
pub struct HardwarePart {
    /// Its slot or its device: `system`, `DIMM_A4`, `GPU 2`, `mlx5_0`.
    pub place: String,
    pub model: String,
    /// "serial 7XK2", or why there is none.
    pub identity: String,
}

fn files() -> Source {
    let dmi = ["sys_vendor", "product_name", "product_serial", "bios_version"];
    let board = ["board_vendor", "board_name", "board_serial"];
    let dmi = dmi.iter().chain(&board).map(|name| format!("{DMI}/{name}"));
    let adapters = ["hca_type", "board_id", "fw_ver", "node_guid"];
    let adapters = adapters.map(|name| format!("/sys/class/infiniband/*/{name}"));
    let nvme = ["model", "firmware_rev", "serial"].map(|name| format!("/sys/class/nvme/*/{name}"));
    let scsi = ["model", "rev", "wwid"].map(|name| format!("/sys/block/sd*/device/{name}"));
    Source::Files(dmi.chain(adapters).chain(nvme).chain(scsi).map(Text::from).collect())
}

fn gpus() -> Source {
    let fields = "--query-gpu=index,pci.bus_id,name,vbios_version,serial";
    Source::Command(["nvidia-smi", "--format=csv,noheader", fields].map(Text::from).into())
}

fn modules(may_sudo: bool) -> Source {
    Source::as_root(["dmidecode", "-t", "17"].map(Text::from), may_sudo)
}

/// The kernel shows DMI's serial numbers to root alone.
fn serial_as_root(name: &str) -> Source {
    Source::as_root(["cat".into(), format!("{DMI}/{name}").into()], true)
}

/// What to ask a node, given what it has answered so far.
pub fn sources(shown: &Shown, may_sudo: bool) -> Vec<Source> {
    let is_denied = |name: &&str| {
        may_sudo
            && shown.entries(&files()).is_ok()
            && shown.text(&files(), &format!("{DMI}/{name}")).is_err()
    };
    let serials = ["product_serial", "board_serial"].into_iter().filter(is_denied);
    [files(), gpus(), modules(may_sudo)].into_iter().chain(serials.map(serial_as_root)).collect()
}

fn stated(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(text)))
}

fn part<'a>(
    place: &str,
    model: impl IntoIterator<Item = &'a str>,
    label: &str,
    identity: Result<&str, String>,
) -> HardwarePart {
    let identity = match identity.map(stated) {
        Ok(Some(text)) => format!("{label} {text}"),
        Ok(None) => format!("no {label} given"),
        Err(why) => format!("{label} unread: {why}"),
    };
    let model = Vec::from_iter(model.into_iter().filter_map(stated)).join(" ");
    HardwarePart { place: place.to_owned(), model, identity }
}

fn printed<'a>(shown: &'a Shown, program: &str, source: &Source) -> Result<&'a str, String> {
    let output = shown.output(source)?;
    match output.status {
        0 => Ok(&output.stdout),
        NO_SUCH_PROGRAM => Err(format!("{program} is not installed, or not in this login's PATH")),
        _ if output.stderr.contains("ermission denied") => Err(NEEDS_ROOT.to_owned()),
        _ => Err(complaint(&[program.into()], output, None).unwrap_or_default()),
    }
}

/// The entries of type 17 in SMBIOS, as dmidecode prints them. Empty slots are left out.
fn memory(text: &str) -> impl Iterator<Item = HardwarePart> {
    text.split("\n\n").filter_map(|entry| {
        let field = |name: &str| {
            entry.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(':'))
        };
        field("Size").filter(|size| size.trim().starts_with(|it: char| it.is_ascii_digit()))?;
        // Some boards number their slots anew in each bank.
        let place = ["Bank Locator", "Locator"].into_iter().filter_map(|it| stated(field(it)?));
        let model = ["Manufacturer", "Part Number", "Size"].into_iter().filter_map(field);
        let serial = Ok(field("Serial Number").unwrap_or(""));
        Some(part(&Vec::from_iter(place).join(" "), model, "serial", serial))
    })
}

/// All that the node would show. A kind of part that could not be listed has one entry saying why.
pub fn parts(shown: &Shown, may_sudo: bool) -> Vec<HardwarePart> {
    let files = files();
    let read = |path: String| shown.text(&files, &path).map(Option::unwrap_or_default);
    let text = |folder: &str, name: &str| read(format!("{folder}/{name}")).unwrap_or_default();
    let serial = |name: &str| match read(format!("{DMI}/{name}")) {
        Err(why) if why == "denied" && may_sudo => printed(shown, "cat", &serial_as_root(name)),
        Err(why) if why == "denied" => Err(NEEDS_ROOT.to_owned()),
        found => found,
    };
    let firmware = |kind: &str, version: &str| match stated(version) {
        Some(version) => format!("({kind} {version})"),
        None => String::new(),
    };

    let bios = firmware("BIOS", text(DMI, "bios_version"));
    let (maker, product) = (text(DMI, "sys_vendor"), text(DMI, "product_name"));
    let system = [if product.starts_with(maker) { "" } else { maker }, product, &bios];
    let board = [text(DMI, "board_vendor"), text(DMI, "board_name")];
    let mut parts = vec![
        part("system", system, "serial", serial("product_serial")),
        part("board", board, "serial", serial("board_serial")),
    ];
    match printed(shown, "dmidecode", &modules(may_sudo)) {
        Ok(text) => parts.extend(memory(text)),
        Err(why) => parts.push(part("memory", [], "serials", Err(why))),
    }
    match printed(shown, "nvidia-smi", &gpus()) {
        Ok(text) => parts.extend(text.lines().filter_map(|line| {
            let fields: Vec<_> = line.split(", ").collect();
            let [index, address, name, vbios, serial] = fields[..] else { return None };
            let model = [name, &firmware("VBIOS", vbios), "at", address];
            Some(part(&format!("GPU {index}"), model, "serial", Ok(serial)))
        })),
        Err(_) if shown.output(&gpus()).is_ok_and(|it| it.status == NO_SUCH_PROGRAM) => {}
        Err(why) => parts.push(part("GPUs", [], "serials", Err(why))),
    }
    for entry in shown.entries(&files).unwrap_or_default() {
        let Some((folder, file)) = entry.path.rsplit_once('/') else { continue };
        let (model, version, label) = match file {
            "node_guid" => (["hca_type", "board_id"], "fw_ver", "GUID"),
            "serial" => (["model", ""], "firmware_rev", "serial"),
            "wwid" => (["model", ""], "rev", "WWID"),
            _ => continue,
        };
        let device = folder.trim_end_matches("/device").rsplit('/').next().unwrap_or(folder);
        let version = firmware("firmware", text(folder, version));
        let model = model.map(|name| text(folder, name)).into_iter().chain([&*version]);
        parts.push(part(device, model, label, read(entry.path.clone())));
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::request::{Answer, FileEntry, Output, Unread};

    const MODULES: &str = "# dmidecode 3.4\n\nHandle 0x1100, DMI type 17, 92 bytes\nMemory Device\n\
        \tSize: 32 GB\n\tLocator: A1\n\tBank Locator: Not Specified\n\tManufacturer: Acme\n\
        \tSerial Number: 00C1\n\tPart Number: M32   \n\tVolatile Size: 32 GB\n\n\
        Handle 0x1101, DMI type 17, 92 bytes\nMemory Device\n\tSize: No Module Installed\n\tLocator: A2\n";

    /// What a login that is not root is shown.
    fn listed(may_sudo: bool) -> Vec<String> {
        let entry = |path: &str, text: Result<&str, Unread>| FileEntry {
            path: path.replace('~', DMI),
            text: text.map(str::to_owned),
        };
        let output = |status, stdout: &str, stderr: &str| {
            Answer::Output(Output { status, stdout: stdout.into(), stderr: stderr.into() })
        };
        let answer = |source: &Source| match source {
            Source::Command(words) if &*words[0] == "nvidia-smi" => output(127, "", ""),
            Source::Command(_) if *source == modules(true) => output(0, MODULES, ""),
            Source::Command(_) if *source == modules(false) => output(1, "", "Permission denied"),
            Source::Command(_) => output(0, "7XK2\n", ""),
            _ => Answer::Files(vec![
                entry("~/product_name", Ok("R1")),
                entry("~/product_serial", Err(Unread::Denied)),
                entry("~/board_serial", Ok("To Be Filled By O.E.M.")),
                entry("/sys/class/nvme/nvme0/model", Ok("Fast 1T    ")),
                entry("/sys/class/nvme/nvme0/serial", Ok("S4EV  ")),
            ]),
        };
        let mut shown = Shown::default();
        for _ in 0..2 {
            let wanted = shown.lacks(sources(&shown, may_sudo));
            let answers = wanted.iter().map(answer).collect();
            shown.add(wanted, answers);
        }
        let line = |it: HardwarePart| format!("{}|{}|{}", it.place, it.model, it.identity);
        parts(&shown, may_sudo).into_iter().map(line).collect()
    }

    #[test]
    fn serials_come_through_sudo_or_are_said_to_be_unread() {
        let (board, disk) = ("board||no serial given", "nvme0|Fast 1T|serial S4EV");
        assert_eq!(
            listed(true),
            ["system|R1|serial 7XK2", board, "A1|Acme M32 32 GB|serial 00C1", disk]
        );
        let system = format!("system|R1|serial unread: {NEEDS_ROOT}");
        let memory = format!("memory||serials unread: {NEEDS_ROOT}");
        assert_eq!(listed(false), [&*system, board, &memory, disk]);
    }
}
