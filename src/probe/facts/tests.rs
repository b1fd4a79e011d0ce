use super::*;

#[test]
fn the_built_in_probes_load() {
    let probes = Probes::load(&RuleFiles::built_in()).unwrap();
    assert_eq!(probes.domain_of("sysctl/vm.swappiness"), "config");
}
