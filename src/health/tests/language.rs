//! A site's own readings, and its intentions.

use super::*;
use crate::probe::facts::fake::rules;

const PROBE: &str = "[[probe]]\nkey = 'disk/scratch/used_percent'\ncommand = ['cat', '/home/df.txt']\nmatch = '^\\s*(?<value>\\S+)%'\ngauge = '%'\n";
const CHECK: &str = "[[check]]\nname = 'full'\nkeys = 'disk/{name}/used_percent'\n";

fn disks() -> Room {
    let mut room = Room::new(4);
    for (node, used) in room.nodes.iter_mut().zip([31, 42, 55, 99]) {
        node.prints("cat /home", &format!(" {used}%\n"));
    }
    room
}

#[test]
fn a_domain_needs_a_probe_and_a_sign_and_may_bring_its_own_model() {
    let signs =
        format!("{CHECK}summary = '{{name}} is at {{value}}'\nsigns.PastBound = {{ above = 95 }}");
    let mut files = vec![("disk/probes.toml", PROBE), ("disk/signs.toml", &signs)];
    let [fault] = &disks().look_with(&Rules::read(&rules(&files)), Extent::All).faults[..] else {
        panic!()
    };
    assert_eq!(
        (&*fault.domain, &*fault.summary, fault.drain),
        ("disk", "scratch is at 99%", false)
    );

    let own =
        format!("{CHECK}signs.Crowded = {{ above = 50 }}\nsigns.Alone = {{ over_peers = 2 }}");
    let model = "Crowded(node, key)\nAlone(node, key)\nSick(node, key)\nDrain(node, key)\n\
                 -1 Crowded(n, k) ^ Sick(n, k)\n4 Alone(n, k) ^ Sick(n, k)\n2 Alone(n, k) ^ Drain(n, k)\n";
    files.extend([("disk/signs.toml", &*own), ("disk/readings.mln", model)]);
    let faults = disks().look_with(&Rules::read(&rules(&files)), Extent::All).faults;
    assert_eq!(Vec::from_iter(faults.iter().map(line)), ["n3 warning full", "n2 note full"]);
    assert!(faults[0].drain);
}

#[test]
fn what_is_no_number_is_unread_and_never_zero() {
    let mut room = disks();
    room.nodes[0].prints("cat /home", "nan%");
    room.nodes[1].fails("cat /home", 1, "cat: /home/df.txt: Input/output error");
    let report = room.look_with(&Rules::read(&rules(&[("disk/probes.toml", PROBE)])), Extent::All);
    let reasons = Vec::from_iter(report.unread.iter().map(|it| &*it.why));
    assert_eq!(
        reasons,
        ["reads \"nan\", not a number", "cat exited 1: cat: /home/df.txt: Input/output error"]
    );
}

#[test]
fn an_intended_range_takes_the_place_of_the_signs_and_an_acceptance_lasts_while_the_count_does() {
    let mut room = Room::new(4);
    room.nodes[1]
        .put(CORRECTED, 18_234)
        .prints("%b %f", "100 60 60 50 40 /\n100 2 2 50 40 /scratch\n");
    room.intent = "[[intend]]\nkey = 'fs/scr*/used'\nvalue = '68..99'\nreason = 'a cache'\n\
                   [[accept]]\nkey = 'memory/*'\nvalue = 18234\nnodes = 'n1'\nreason = 'ordered'\n"
        .to_owned();
    let [fault] = &room.look().faults[..] else { panic!() };
    assert_eq!(
        fault.summary,
        "fs/scratch/used is 67%, outside its intended range (68..99 at intent.toml:2)"
    );
    room.nodes[1].put(CORRECTED, 18_235);
    assert!(room.later(1).found().contains(&"n1 warning memory-corrected".to_owned()));
}

#[test]
fn mistakes_are_told_at_their_line() {
    let check = |line: &str| ("disk/signs.toml", format!("{CHECK}{line}"));
    let probe = |from: &str, to: &str| ("disk/probes.toml", PROBE.replace(from, to));
    for ((name, text), wanted) in [
        (check("signs.PastBonud = { above = 1 }"), "did you mean `PastBound`"),
        (check("signs.Sick = { above = 1 }"), "a meaning of its own"),
        (check("signs.Far = {}"), "no condition"),
        (check("signs.Far = { by = 3 }"), "goes with a comparison"),
        (check("signs.Far = { above = nan }"), "a bound is a number"),
        (check("signs.Rising = { rises = 3 }"), "go together"),
        (check("signs.Rising = { rises = 3, within = '30d' }"), "up to 7d"),
        (check("summary = '{nmae}'"), "has no `nmae`"),
        (probe("gauge = '%'", "slow = true"), "only for readings"),
        (probe("gauge = '%'", "gauge = '%'\ncounter = ''"), "not both"),
        (probe("gauge = '%'", "gauge = '%'\nwraps_at = 256"), "only a counter wraps"),
        (probe("gauge = '%'", "gauge = '%'\nscale = 0"), "above 0"),
        (probe("gauge = '%'", "gauge = '%'\nlabel = '../shadow'"), "under /sys"),
    ] {
        let files = rules(&[(name, &text)]);
        let said = Probes::load(&files).err().map(|it| it.to_string());
        let said =
            said.or_else(|| Some(HealthRules::read(&files).err()?.to_string())).unwrap_or_default();
        assert!(said.contains(wanted) && said.contains(&format!("{name}:")), "{text}: {said}");
    }
    assert_eq!(SHIPPED.1.in_vain(&SHIPPED.0), [""; 0]);
    let idle = Rules::read(&rules(&[("disk/signs.toml", CHECK)]));
    assert!(idle.1.in_vain(&idle.0)[0].contains("yields disk/*/used_percent"));
}
