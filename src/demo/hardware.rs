//! The simulated machines' hardware, as the kernel would show it.

use super::files::{Gauge, Image};

pub const SOCKETS: usize = 2;
pub const FANS: usize = 4;
pub const CRITICAL: f64 = 100.0;
/// Where a RAPL counter wraps, in microjoules.
pub const ENERGY_RANGE: u64 = 262_143_328_850;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Driver {
    Coretemp,
    K10temp,
    ThermalZones,
}

/// One make of server: its processors, memory and GPUs.
#[derive(Debug)]
pub struct ServerModel {
    pub product: &'static str,
    cpu: &'static str,
    driver: Driver,
    /// In each socket, with one thread each.
    pub cores: usize,
    pub memory_kb: u64,
    pub gpus: usize,
    /// Of each package.
    pub idle_watts: f64,
    pub most_watts: f64,
    /// Of a heat sink at a middling fan speed, in degrees a watt.
    pub resistance: f64,
}

pub const XEON: ServerModel = ServerModel {
    product: "Demo X650",
    cpu: "Intel(R) Xeon(R) Gold 6326 CPU @ 2.90GHz",
    driver: Driver::Coretemp,
    cores: 16,
    memory_kb: 263_700_000,
    gpus: 0,
    idle_watts: 48.0,
    most_watts: 185.0,
    resistance: 0.205,
};
pub const EPYC: ServerModel = ServerModel {
    product: "Demo E525",
    cpu: "AMD EPYC 7313 16-Core Processor",
    driver: Driver::K10temp,
    memory_kb: 527_900_000,
    most_watts: 155.0,
    resistance: 0.22,
    ..XEON
};
pub const GPU: ServerModel =
    ServerModel { product: "Demo G545", memory_kb: 1_056_300_000, gpus: 4, ..EPYC };
pub const ARM: ServerModel = ServerModel {
    product: "Demo A221",
    cpu: "Neoverse-V2",
    driver: Driver::ThermalZones,
    memory_kb: 491_500_000,
    idle_watts: 35.0,
    most_watts: 140.0,
    resistance: 0.215,
    ..XEON
};
pub const MODELS: [&ServerModel; 4] = [&XEON, &EPYC, &GPU, &ARM];

impl ServerModel {
    pub fn cpus(&self) -> usize {
        SOCKETS * self.cores
    }

    /// The x86 models have RAPL and a meter of the node. The other has a meter for each socket.
    pub fn meters_node(&self) -> bool {
        self.driver != Driver::ThermalZones
    }

    /// Xeons leave gaps where cores were fused off.
    fn core_id(&self, core: usize) -> usize {
        if self.driver == Driver::Coretemp { core / 5 * 8 + core % 5 } else { core }
    }
}

pub fn install(model: &ServerModel, image: &mut Image) {
    processors(model, image);
    for socket in 0..SOCKETS {
        sensors(model, socket, image);
        let (first, last) = (socket * model.cores, (socket + 1) * model.cores - 1);
        image.set(
            format!("/sys/devices/system/node/node{socket}/cpulist"),
            format!("{first}-{last}"),
        );
    }
    image.set("/sys/class/hwmon/hwmon2/name", "nct6779");
    for fan in 0..FANS {
        image.gauge(format!("/sys/class/hwmon/hwmon2/fan{}_input", fan + 1), Gauge::Fan(fan));
    }
    image.set("/sys/class/hwmon/hwmon2/temp1_label", "Inlet");
    image.gauge("/sys/class/hwmon/hwmon2/temp1_input", Gauge::Inlet);
    meters(model, image);
    for gpu in 0..model.gpus {
        let address = format!("0000:{:02x}:00.0", 0x41 + 0x20 * gpu);
        image.set(format!("/proc/driver/nvidia/gpus/{address}/information"), "Model: NVIDIA H200");
        let device = [
            ("modalias", "pci:v000010DEd00002335sv000010DEsd000018BEbc03sc02i00"),
            ("current_link_width", "16"),
            ("max_link_width", "16"),
        ];
        image.folder(&format!("/sys/bus/pci/devices/{address}"), &device);
        image.set("/proc/driver/nvidia/version", "NVRM version: 580.65.06");
        image.set("/sys/module/nvidia/version", "580.65.06");
    }
    image.folder(
        "/sys/class/dmi/id",
        &[("product_name", model.product), ("sys_vendor", "Demo"), ("bios_version", "1.14.1")],
    );
    let fabric = [
        ("fw_ver", "20.39.1002"),
        ("ports/1/state", "4: ACTIVE"),
        ("ports/1/rate", "200 Gb/sec (4X HDR)"),
    ];
    image.folder("/sys/class/infiniband/mlx5_0", &fabric);
    image.folder(
        "/sys/class/net/ib0",
        &[("mtu", "4092"), ("mode", "datagram"), ("operstate", "up")],
    );
}

fn meters(model: &ServerModel, image: &mut Image) {
    let mut meter = |socket: Option<usize>| {
        let folder = format!("/sys/class/hwmon/hwmon{}/device", 3 + socket.unwrap_or(0));
        let about = socket.map_or("Node".to_owned(), |socket| format!("CPU Power Socket {socket}"));
        image.folder(&folder, &[("name", "power_meter"), ("power1_oem_info", &about)]);
        image.gauge(format!("{folder}/power1_average"), Gauge::Watts(socket));
    };
    if !model.meters_node() {
        return (0..SOCKETS).map(Some).for_each(meter);
    }
    meter(None);
    image.gauge("/proc/uptime", Gauge::Uptime);
    for socket in 0..SOCKETS {
        let zone = format!("/sys/class/powercap/intel-rapl:{socket}");
        image.set(format!("{zone}/name"), format!("package-{socket}"));
        image.set(format!("{zone}/max_energy_range_uj"), ENERGY_RANGE.to_string());
        image.gauge(format!("{zone}/energy_uj"), Gauge::Energy(socket));
    }
}

fn processors(model: &ServerModel, image: &mut Image) {
    let root = "/sys/devices/system/cpu";
    image.folder(root, &[("online", &format!("0-{}", model.cpus() - 1)), ("smt/control", "off")]);
    let mut cpuinfo = String::new();
    for cpu in 0..model.cpus() {
        let (socket, core) =
            ((cpu / model.cores).to_string(), model.core_id(cpu % model.cores).to_string());
        let topology = [
            ("physical_package_id", &*socket),
            ("core_id", &core),
            ("die_id", "0"),
            ("thread_siblings_list", &cpu.to_string()),
        ];
        image.folder(&format!("{root}/cpu{cpu}/topology"), &topology);
        for policy in [format!("{root}/cpufreq/policy{cpu}"), format!("{root}/cpu{cpu}/cpufreq")] {
            image.folder(
                &policy,
                &[("scaling_governor", "performance"), ("scaling_max_freq", "3500000")],
            );
            image.gauge(format!("{policy}/scaling_cur_freq"), Gauge::Frequency(cpu / model.cores));
        }
        if model.driver == Driver::Coretemp {
            let counter = format!("{root}/cpu{cpu}/thermal_throttle/package_throttle_count");
            image.gauge(counter, Gauge::Throttles(cpu / model.cores));
        }
        cpuinfo +=
            &format!("processor\t: {cpu}\nmodel name\t: {}\nmicrocode\t: 0xd0003e7\n\n", model.cpu);
    }
    image.set("/proc/cpuinfo", cpuinfo);
    image.gauge("/proc/stat", Gauge::Ticks);
    image.gauge("/proc/loadavg", Gauge::LoadAverage);
}

fn sensors(model: &ServerModel, socket: usize, image: &mut Image) {
    let (hwmon, critical) =
        (format!("/sys/class/hwmon/hwmon{socket}"), (CRITICAL * 1000.0).to_string());
    let mut channel = |number: usize, label: String, part: Option<usize>| {
        image.set(format!("{hwmon}/temp{number}_label"), label);
        image.gauge(format!("{hwmon}/temp{number}_input"), Gauge::Heat { socket, part });
        if model.driver == Driver::Coretemp {
            image.set(format!("{hwmon}/temp{number}_crit"), &critical);
        }
    };
    match model.driver {
        Driver::Coretemp => {
            channel(1, format!("Package id {socket}"), None);
            for core in 0..model.cores {
                channel(
                    model.core_id(core) + 2,
                    format!("Core {}", model.core_id(core)),
                    Some(core),
                );
            }
            image.set(format!("{hwmon}/name"), "coretemp");
        }
        Driver::K10temp => {
            channel(1, "Tctl".to_owned(), None);
            (0..4).for_each(|chiplet| {
                channel(3 + 2 * chiplet, format!("Tccd{}", 1 + 2 * chiplet), Some(chiplet))
            });
            let device = format!("DRIVER=k10temp\nPCI_SLOT_NAME=0000:00:{}.3", 18 + socket);
            image.folder(&hwmon, &[("name", "k10temp"), ("device/uevent", &device)]);
        }
        Driver::ThermalZones => {
            let zone = format!("/sys/class/thermal/thermal_zone{socket}");
            let description = format!("Thermal Zone Skt{socket} TJMax");
            image.folder(
                &zone,
                &[("type", "acpitz"), ("mode", "enabled"), ("device/description", &description)],
            );
            image.folder(
                &zone,
                &[("trip_point_0_type", "critical"), ("trip_point_0_temp", &critical)],
            );
            image.gauge(format!("{zone}/temp"), Gauge::Heat { socket, part: None });
        }
    }
}
