use proptest::prelude::*;

use super::*;
use crate::model::text::sha256;
use crate::model::{Fact, Facts};
use crate::probe::facts::fake::{FakeNode, rules};
use crate::probe::facts::{Probes, Texts};

fn masker(seed: u8) -> Masker {
    Masker::new(move || [seed; 32])
}

#[test]
fn secrets_are_masked_in_any_spelling() {
    for line in [
        "ROOT_PASSWORD=hush",
        "rootpw=hush quiet",
        "export apiKey='a hush b'",
        "DB_PASS_PROD = \"x \\\" hush\"",
        "#JobCompPass=hush",
        "#password hush",
        "# password hush2",
        "AWS_KEY=/k3Jhush/K7MDENG/bPxRfiCYEXAMPLEKEYab1",
        "password= hush==",
        "PASSWORD_FOR_USER=hush",
        "proxy=svc:hush@[fd00::1]:3128",
        "https://tok3nhush@h/x",
        "ipmitool user set password 2 hush",
        "ipmi-sensors -u admin -p hush",
        "echo root:hush | chpasswd",
        "echo hush | passwd --stdin root",
        "snmpget -c hush",
        "username=u%hush",
        "<password>hush</password>",
        "BMC_PASSWORD='$HUSH'",
        "bindpw two hush words",
        "  client-secret: hush",
        "{\"access_token\": \"hush\", \"a\": 1}",
        "setenv LICENSE_KEY hush",
        "SetEnv LANG=C ANYTHING=a hush",
        "run --password hush --verbose",
        "rootpwhash=hush",
        "ipmi_passw=hush PSWD=hush",
        "machine a login b password hush",
        "https_proxy=http://svc:hush@proxy:3128",
        "http://svc:a@hush/#@proxy",
        "redis://:hush@db",
        "proxy=svc:hush@10.0.0.1:3128",
        "https://hush0123456789@git/repo",
        "https://boot/ks?node=1&sig=hush&x=1",
        "curl -H 'Authorization: Bearer hush'",
        "curl -u admin:hush https://a",
        "ipmitool -U root -P hush sel list",
        "x ghp_hush0123456789abcdefghij",
        "x eyJhushIjoiSFMyNTYifQ.eyJzdWIiOiIxIn0.c2ln",
        "x $6$salt$hush",
        "x Zk9hushQ2mV7xT4bN8cR1wY6pL3",
        "https://hooks.slack.com/services/T0/B0/hush",
        "-----BEGIN RSA PRIVATE KEY-----\nhush\n-----END RSA PRIVATE KEY-----\n",
        "net.ipv4.tcp_fastopen_key = hush",
    ] {
        let masked = masker(1).text(line);
        assert!(
            !masked.to_lowercase().contains("hush") && is_masked(&masked) && is_in(line),
            "{masked}"
        );
        assert!(!hidden(line).contains("hush"));
    }
}

#[test]
fn harmless_settings_stay_as_they_are() {
    for line in [
        "PasswordAuthentication no",
        "PermitRootLogin prohibit-password",
        "AuthenticationMethods publickey,password publickey",
        "HostKey /etc/ssh/ssh_host_ed25519_key",
        "AuthorizedKeysFile .ssh/authorized_keys",
        "Ciphers aes256-gcm@openssh.com,chacha20-poly1305@openssh.com",
        "SetEnv LANG=C TMPDIR=/scratch",
        "# Change to yes to enable the password of root",
        "# password authentication is off",
        "#JobCompPass=",
        "AuthType=auth/munge",
        "AccountingStoragePass=/var/run/munge/munge.socket.2",
        "JobCredentialPrivateKey=/etc/slurm/slurm.key",
        "Licenses=abaqus_tokens:100,matlab:5",
        "passwd: slurm sss files",
        "# Key tunables",
        "# Password policy",
        "auth [user_unknown=ignore new_authtok_reqd=done] pam_securetty.so",
        "CredType=cred/munge",
        "AuthAltParameters=jwt_key=/etc/slurm/jwt.key",
        "passwd:     files sss",
        "password    substack     system-auth",
        "auth [default=die] pam_faillock.so authfail",
        "PASS_MAX_DAYS 99999",
        "export TOKEN=$(cat /run/t) KEY=$OTHER",
        "spec_store_bypass_disable=prctl vconsole.keymap=us",
        "10.0.0.1@o2ib:10.0.0.2@o2ib:/scratch",
        "https://git@host/a crashkernel=1G-:256M@16M",
        "cat: /etc/passwd: Permission denied",
        "sudo: a password is required",
        "kernel.keys.maxkeys = 200",
        "net.ipv4.tcp_syncookies = 2",
    ] {
        assert_eq!(masker(1).text(line), line);
    }
    for (key, value) in [
        ("sshd/passwordauthentication", "no"),
        ("sshd/hostkey", "/etc/ssh/ssh_host_rsa_key"),
        ("package/passwd", "1:4.13"),
        ("mitigation/spec_store_bypass", "Vulnerable"),
        ("sysctl/net.ipv4.ipfrag_secret_interval", "600"),
        ("cmdline/rd.luks.key", "/keyfile"),
        ("file/etc/slurm/slurm.conf", &sha256(b"a")),
    ] {
        assert_eq!((masker(1).key(key), masker(1).value(key, value)), (key.into(), value.into()));
    }
}

#[test]
fn what_is_not_secret_in_a_value_can_still_be_read() {
    let masked = hidden("http://svc:pw@proxy:3128/a?token=t&x=1 b=2");
    assert_eq!(masked, "http://svc:<secret>@proxy:3128/a?token=<secret>&x=1 b=2");
}

fn gathered(masker: &Masker, secret: &str) -> Facts {
    let line = "ro ROOT_PASSWORD=? rootpw=\"a ?\" inst.ks=https://u:?@boot/ks https://u:?@boot/x \
                https://v:?=?@boot -- --password ?";
    let node = FakeNode::with(&[
        ("/proc/cmdline", &line.replace('?', secret)),
        ("/etc/environment", secret),
    ])
    .program("sshd", 0, &format!("setenv ODD={secret}\n"))
    .program("rpm", 1, &format!("cannot reach https://u:{secret}@mirror"));
    let probes = Probes::load(&rules(&[])).unwrap().masking(masker.clone());
    probes.facts(&node.ask(|shown| probes.sources(shown)), &Texts::default())
}

#[test]
fn facts_compare_as_their_secrets_do_and_hold_nothing_to_guess_from() {
    let facts = gathered(&masker(1), "hush");
    let stored = format!("{facts:?}");
    assert!(!stored.contains("hush") && !stored.contains(&sha256(b"hush")[..8]), "{stored}");
    assert_eq!(facts, gathered(&masker(1), "hush"));
    assert_eq!(masker(1).facts(&facts), None);
    for other in [gathered(&masker(1), "other"), gathered(&masker(2), "hush")] {
        for key in ["cmdline/rootpw", "cmdline/inst.ks", "sshd/setenv", "file/etc/environment"] {
            assert_ne!(facts.value(key).unwrap(), other.value(key).unwrap());
        }
    }
}

#[test]
fn masks_from_two_machines_are_not_compared() {
    let reader = masker(3);
    assert_eq!(reader.facts(&gathered(&masker(1), "hush")), None);
    let joined = reader.facts(&gathered(&masker(2), "hush")).unwrap();
    assert!(matches!(joined.get("sshd/setenv"), Fact::Unread(why) if why.contains("another")));
    assert_eq!(&**joined.value("cmdline/ro").unwrap(), "set");
    assert!(!joined.values().iter().any(|(key, value)| is_masked(key) || is_masked(value)));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(256))]

    #[test]
    fn masking_twice_changes_nothing(text in r#"(password|key|://|[:=@ "'?&\\\n/é]|[a1$]){0,14}"#) {
        let (masker, key) = (masker(1), format!("cmdline/{}", text.replace('\n', "")));
        let (once, masked_key) = (masker.value(&key, &text), masker.key(&key));
        prop_assert_eq!(masker.key(&masked_key), &*masked_key);
        prop_assert_eq!(masker.value(&key, &once), &*once);
        let once = masker.text(&text);
        prop_assert_eq!(masker.text(&once), &*once);
    }
}
