//! `kilter accept` and `kilter intend`. They edit the intent file, and contact no node.

use anyhow::Result;
use jiff::Timestamp;

use crate::cli::{Context, Status, output};
use crate::cluster::Nodes;
use crate::drift::intent::{Declaration, Verb, expiry};
use crate::ops;
use crate::ops::drift::IntentFile;

#[derive(clap::Args)]
pub struct Accept {
    /// The key, as `kilter drift` shows it; * stands for any text
    key: String,
    /// The values to accept; without any, and without --absent, every value
    #[arg(allow_negative_numbers = true)]
    values: Vec<String>,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct Intend {
    /// The key, as `kilter drift` shows it
    key: String,
    /// The value that it should have; for a watched file, a file here or its SHA-256
    #[arg(required_unless_present = "absent", conflicts_with = "absent")]
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
struct Terms {
    /// The key is not there at all
    #[arg(long)]
    absent: bool,
    /// Only for nodes with this label or fact: role=gpu, hw/product=R650
    #[arg(long = "where", value_name = "NAME=VALUE", value_parser = condition)]
    conditions: Vec<(String, String)>,
    /// Why, for whoever reads the file later
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// When it ends: 30d, 2027-03-01 [default: never]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

fn condition(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Accept {
    pub fn run(self, cx: &Context) -> Result<Status> {
        self.terms.declare(Verb::Accept, self.key, self.values, cx)
    }
}

impl Intend {
    pub fn run(self, cx: &Context) -> Result<Status> {
        self.terms.declare(Verb::Intend, self.key, self.value.into_iter().collect(), cx)
    }
}

impl Terms {
    fn declare(self, verb: Verb, key: String, values: Vec<String>, cx: &Context) -> Result<Status> {
        let options = cx.global.resolve()?;
        let narrowed = options.is_narrowed();
        let (file, nodes, now) = if narrowed || !matches!(options.nodes, Nodes::Ssh) {
            let cluster = cx.cluster_with(&options)?;
            cluster.refuse_slip()?;
            let nodes = cluster.hosts.iter().filter(|_| narrowed).map(|host| host.name.clone());
            (ops::drift::intent_file(&cluster)?, nodes.collect(), cluster.now())
        } else {
            (IntentFile::of_site(&options)?, Vec::new(), Timestamp::now())
        };
        let until = self.until.map(|text| expiry(&text, now)).transpose()?;
        let values = values.iter().map(|value| ops::drift::declared_value(&options, &key, value));
        let values = values.collect::<Result<Vec<_>>>()?.into_iter().map(Some);
        let place = file.declare(&Declaration {
            verb,
            key,
            values: values.chain(self.absent.then_some(None)).collect(),
            nodes,
            conditions: self.conditions.into_iter().collect(),
            reason: self.reason,
            until,
        })?;
        match cx.global.json {
            true => output::json(&WrittenJson { place: &place })?,
            false => output::print(format!("Written at {place}"))?,
        }
        Ok(Status::Well)
    }
}

#[derive(serde::Serialize)]
struct WrittenJson<'a> {
    place: &'a str,
}
