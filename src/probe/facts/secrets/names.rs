//! Which names promise a secret, however they are spelled.

/// A word that ends in one of these names a secret wherever it stands in a name.
const SECRETS: &str = "password passwd passw passwrd pswd passwort passphrase passcode pwd pw pass secret token \
    authtok credential cred psk authorization bearer cookie apikey accesskey privatekey \
    privkey secretkey licensekey rocommunity rwcommunity snmpcommunity";

/// These name one only as the last word, and often stand before a path or an address instead.
const MAYBE: &str = "key auth signature";

/// These count only as a whole word, since many others end in them.
const SHORT: &str = "pin otp sig pat jwt sas";

/// Words that only happen to end like a secret's name.
const LOOKALIKES: &str = "bypass compass askpass nopasswd nopassword publickey pubkey hostkey \
    rekey hotkey monkey pkey qkey gpgkey maxkey noauth syncookie";

/// What may follow a name without changing what it stands for.
const FORMS: &str = "hash hashed crypt crypted encrypted enc b base value plain data string";

/// A name that ends in one of these tells about a secret, and holds none.
const ABOUT: &str = "file files path dir command cmd program helper url uri endpoint user name \
    type method methods authentication algorithm algorithms timeout interval ttl lifetime days \
    age len length size count limit retries prompt policy mode enable enabled disable disabled \
    required cache through";

/// Values that switch something, or name where PAM and NSS look.
const SWITCHES: &str = "yes no true false on off 0 1 none null set auto default enabled disabled \
    required requisite sufficient optional include substack files compat systemd sss ldap nis db \
    winbind altfiles prohibit-password without-password ok done die bad ignore reset";

/// A value that lies in one of these is a path, whatever its name.
const FOLDERS: &str = "etc run var usr opt home root srv tmp dev sys proc lib boot mnt";

/// Variables that every login may have.
const COMMON_VARIABLES: &str =
    "LANG LANGUAGE TZ TERM PATH DIR HOME SHELL EDITOR PROXY THREADS CONF UMASK";

/// What a name says of its value, which decides how it is masked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Secret,
    /// A secret, or where to find one.
    SecretOrPlace,
}

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|own| own.eq_ignore_ascii_case(word))
}

fn ends_in(list: &str, word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    let any = |list: &str| list.split(' ').any(|it| word.ends_with(it) || singular.ends_with(it));
    any(list) && !any(LOOKALIKES)
}

/// In lower case, parted at anything but a letter and where a capital follows a small letter.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len());
    let mut previous = ' ';
    for c in name.chars() {
        if previous.is_ascii_lowercase() && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    let bare = |word: &str| {
        FORMS.split(' ').find_map(|form| word.strip_suffix(form)).unwrap_or(word).to_owned()
    };
    spaced.split(' ').map(bare).filter(|word| !word.is_empty()).collect()
}

pub fn promise(name: &str) -> Option<Promise> {
    let mut words = words(name);
    // What follows "for" says whose secret it is.
    words.truncate(
        words.iter().position(|word| word == "for").filter(|at| *at > 0).unwrap_or(words.len()),
    );
    let last = words.last().filter(|last| !among(ABOUT, last))?;
    let mut pairs = words.windows(2).map(<[String]>::concat);
    if among("PWD OLDPWD", name) {
        Some(Promise::SecretOrPlace)
    } else if words.iter().any(|word| ends_in(SECRETS, word))
        || pairs.any(|pair| among(SECRETS, &pair))
    {
        Some(Promise::Secret)
    } else {
        let whole = words.concat();
        let is_lookalike = ["publickey", "hostkey"].iter().any(|it| whole.ends_with(it));
        (ends_in(MAYBE, last) && !is_lookalike || among(SHORT, last))
            .then_some(Promise::SecretOrPlace)
    }
}

pub fn is_common_variable(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.starts_with("LC_") || COMMON_VARIABLES.split(' ').any(|own| name.ends_with(own))
}

impl Promise {
    /// Whether a value that begins with this word is a secret.
    pub fn is_kept_by(self, word: &str) -> bool {
        let is_literal = word.starts_with('\'');
        let word = word.trim_matches(['"', '\'']);
        let is_variable = |name: &str| {
            name.starts_with(['(', '{'])
                || name.starts_with(|c: char| c.is_ascii_uppercase())
                    && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        };
        let folder = word.strip_prefix('/').and_then(|path| path.split_once('/'));
        // Base64 may begin with a slash too, but hardly without capitals.
        let is_path = word.starts_with(['/', '~']) && !word.contains(char::is_uppercase);
        let is_place = is_path || word.contains("://");
        !(word.is_empty()
            || among(SWITCHES, word.trim_end_matches(']'))
            || folder.is_some_and(|(folder, _)| among(FOLDERS, folder))
            || word.starts_with('[') && word.contains('=')
            || ["auth/", "cred/"].iter().any(|it| word.starts_with(it))
            || !is_literal && word.strip_prefix('$').is_some_and(is_variable)
            || self == Self::SecretOrPlace && is_place)
    }
}
