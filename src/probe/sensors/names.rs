//! Which of a board's sensors is the inlet, and which the node's power. Only their names say.

/// In lower case, split at all but letters: "01-Inlet Ambient" and "PSU2_PIN" give two each.
fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_lowercase).collect()
}

fn has(words: &[String], any: &str) -> bool {
    any.split(' ').any(|wanted| words.iter().any(|word| word == wanted))
}

/// Whether the name is made of these words alone. Parts have inlets and meters too, under more
/// names than can be listed, and a part's must never pass for the node's.
fn is_only(words: &[String], allowed: &[&str]) -> bool {
    words.iter().all(|word| allowed.iter().any(|list| list.split(' ').any(|it| it == word)))
}

/// How well a temperature's name says that it is the air going into the node; less is better.
pub fn inlet_rank(name: &str) -> Option<usize> {
    const KINDS: [&str; 3] = ["inlet intake", "ambient amb", "front fp"];
    const FILLERS: &str = "temp temperature tmp t air sensor sys system board mb chassis panel";
    let words = words(name);
    let is_plain = is_only(&words, &[KINDS[0], KINDS[1], KINDS[2], FILLERS]);
    KINDS.iter().position(|kind| is_plain && has(&words, kind))
}

const POWER: &str = "power pwr pw watts";

/// Whether a meter's name says that it measures the whole node.
pub fn is_node_power(name: &str) -> bool {
    const WHOLE: &str = "sys system node total platform consumption meter usage level";
    let words = words(name);
    !words.is_empty() && is_only(&words, &[POWER, WHOLE, "input in"])
}

/// Whether it measures what one power supply takes in.
pub fn is_supply_input(name: &str) -> bool {
    const INPUT: &str = "input in pin";
    let words = words(name);
    has(&words, "ps psu") && has(&words, INPUT) && is_only(&words, &[POWER, INPUT, "ps psu ac"])
}
