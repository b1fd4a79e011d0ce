//! What any model concludes, in one form, and the answer of the model that lies behind it.

use std::collections::BTreeMap;

use crate::model::finding::Reason;
use crate::model::rules::{Inference, ModelReply, Transcript};
use crate::model::{NodeName, Text};

/// A finding, an incident or a fault.
#[derive(Clone, Debug)]
pub struct Conclusion {
    /// The same for the same conclusion on other nodes.
    pub identity: String,
    /// The key or the reading, if it is about one.
    pub key: Option<Text>,
    /// Without the nodes.
    pub summary: String,
    pub nodes: Vec<NodeName>,
    pub probability: f64,
    pub because: Vec<Reason>,
}

/// The nodes that are to get no jobs, by the rule that speaks most against them.
pub(super) fn unfit(
    transcript: &Transcript,
    is_chosen: impl Fn(&NodeName) -> bool,
) -> Vec<Conclusion> {
    let mut by_reason = BTreeMap::<&str, Conclusion>::new();
    let replies = transcript.inferences.iter().flat_map(|it| &it.answers);
    for reply in replies.filter(|it| it.probability < 0.5) {
        let node = reply.claim.arguments.first().and_then(|it| it.parse().ok());
        let Some(node) = node.filter(&is_chosen) else { continue };
        let against = reply.because.iter().find(|it| it.weight < 0.0);
        let why = against.map_or("A hard rule bars it", |it| &it.text);
        let conclusion = by_reason.entry(why).or_insert_with(|| Conclusion {
            identity: "unfit".to_owned(),
            key: None,
            summary: format!("gets no jobs: {why}"),
            nodes: Vec::new(),
            probability: 1.0 - reply.probability,
            because: reply
                .because
                .iter()
                .map(|it| Reason { weight: -it.weight, ..it.clone() })
                .collect(),
        });
        conclusion.nodes.push(node);
    }
    by_reason.into_values().collect()
}

/// The model's likeliest explained answer on one of a conclusion's nodes.
pub fn reply_on<'a>(
    transcript: &'a Transcript,
    conclusion: &Conclusion,
) -> Option<(&'a Inference, &'a ModelReply)> {
    let is_about = |reply: &ModelReply| {
        let arguments = &reply.claim.arguments;
        conclusion.key.as_ref().is_none_or(|key| arguments.contains(key))
            && arguments
                .first()
                .is_some_and(|first| conclusion.nodes.iter().any(|it| **it == **first))
    };
    let replies =
        transcript.inferences.iter().flat_map(|it| it.answers.iter().map(move |reply| (it, reply)));
    replies.filter(|it| is_about(it.1)).max_by(|(_, a), (_, b)| {
        b.because
            .is_empty()
            .cmp(&a.because.is_empty())
            .then(a.probability.total_cmp(&b.probability))
    })
}

/// An incident's or a fault's own reasons leave out the rules that hold of every node.
pub(super) fn add_priors(conclusion: &mut Conclusion, transcript: &Transcript) {
    let Some((inference, own)) = reply_on(transcript, conclusion) else { return };
    // Of nodes with the same signs, only one may have been explained.
    let explains = |reply: &&ModelReply| {
        let has = |it: &Reason| {
            reply.because.iter().any(|own| (&own.source, own.weight) == (&it.source, it.weight))
        };
        let is_alike = (reply.probability - conclusion.probability).abs() < 1e-9;
        is_alike && !reply.because.is_empty() && conclusion.because.iter().all(has)
    };
    let reply = Some(own)
        .filter(|it| !it.because.is_empty())
        .or_else(|| inference.answers.iter().find(explains));
    if let Some(reply) = reply {
        conclusion.because = reply.because.clone();
    }
}
