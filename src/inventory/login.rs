//! Login settings become arguments of ssh, so each must be one plain word.

/// `setting` names the value in the message.
pub fn check_word(setting: &str, value: &str) -> Result<(), String> {
    // Brackets and commas are for jump hosts, % for IPv6 zones, and \ for DOMAIN\user.
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-:@%[],/\\".contains(c);
    if value.is_empty() || value.starts_with('-') || !value.chars().all(plain) {
        return Err(format!(
            "{value:?} cannot be {setting}: write one word, with no shell text and no leading -"
        ));
    }
    Ok(())
}
