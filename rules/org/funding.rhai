// a share of each source, in proportion to funding
//
// A source states its whole budget as `funding`, and the unit what it gets from that source as
// `funding.SOURCE`. A unit that gets a tenth of Biology's budget gets a tenth of its CPUs.
//
// Copy this file to write a policy of your own: the file's name is the policy's.

fn settle(unit, sources) {
    let total = 0.0;
    for source in sources {
        let budget = source.stated.funding;
        let received = unit.stated[`funding.${source.name}`];
        if budget == () || budget <= 0.0 {
            throw `${source.name} states no funding`;
        }
        if received == () {
            throw `${unit.name} states no funding.${source.name}`;
        }
        total += source.value * received / budget;
    }
    total
}
