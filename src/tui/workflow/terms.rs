//! What `kilter schedule` takes as options, asked for on the Workflow screen.

use std::num::NonZeroUsize;

use anyhow::{Context, Error, Result};
use indexmap::IndexMap;

use crate::engine::schedule::MOST_CAUTION;
use crate::model::text::number_up_to;
use crate::resources::Preference;
use crate::schedule::{Algorithm, Request, Workflow};
use crate::tui::app::App;
use crate::tui::dialog;

const TERMS: [(&str, &str); 7] = [
    ("machines", "how many of the fleet's best nodes it is offered"),
    ("prefer", "what makes a node good: compute, flops=0.7,io=0.3"),
    ("iterations", "candidates that a search may try"),
    ("caution", "heft, dls, ldbs, rdls: makespans that a failure costs"),
    ("quantile", "stochastic: the quantile to minimise, such as 0.95"),
    ("user", "whose jobs they are"),
    ("account", "the account that is charged"),
];

#[derive(Clone, Default)]
pub struct Terms {
    pub machines: Option<usize>,
    pub prefer: Option<Preference>,
    iterations: Option<usize>,
    caution: Option<f64>,
    quantile: Option<f64>,
    /// As they were typed.
    typed: IndexMap<&'static str, String>,
}

impl Terms {
    pub fn request(&self, algorithm: Algorithm, seed: u64) -> Request {
        let Self { iterations, caution, quantile, .. } = *self;
        Request { algorithm, seed, iterations, caution, quantile }
    }

    /// Gives a workflow the user and the account, where they are set.
    pub fn own(&self, workflow: &mut Workflow) {
        let (owner, set) = (&mut workflow.owner, |name| self.typed.get(name).cloned());
        owner.user = set("user").or(owner.user.take());
        owner.account = set("account").or(owner.account.take());
    }

    /// Nothing typed unsets it.
    fn set(&mut self, name: &'static str, typed: &str) -> Result<()> {
        let typed = Some(typed).filter(|typed| !typed.is_empty());
        let number = |most| typed.map(|it| number_up_to(it, most)).transpose().map_err(Error::msg);
        let whole = || {
            let whole = typed.map(|it| it.parse().map(NonZeroUsize::get)).transpose();
            whole.ok().context("give a whole number from 1 up")
        };
        match name {
            "machines" => self.machines = whole()?,
            "iterations" => self.iterations = whole()?.map(|it| it.min(u32::MAX as usize)),
            "prefer" => self.prefer = typed.map(str::parse).transpose()?,
            "caution" => self.caution = number(MOST_CAUTION)?,
            "quantile" => self.quantile = number(1.0)?,
            _ => {}
        }
        self.typed.shift_remove(name);
        self.typed.extend(typed.map(|typed| (name, typed.to_owned())));
        Ok(())
    }
}

/// Changes one term, and schedules the workflow again.
pub fn choose(app: &mut App) -> Result<()> {
    let algorithm = app.workflow.outcome()?.request.algorithm;
    let now = |name| app.workflow.terms.typed.get(name).cloned().unwrap_or_default();
    let choices = TERMS.map(|(name, about)| [name.to_owned(), about.to_owned(), now(name)]);
    dialog::pick(app, "Set", choices.to_vec(), move |app, at| {
        let (name, about) = TERMS[at];
        let question = format!("{about}\nNothing leaves it as usual.");
        dialog::ask(app, name, question, &choices[at][2], move |app, typed| {
            let mut terms = app.workflow.terms.clone();
            terms.set(name, typed)?;
            super::open(app, app.workflow.path.clone(), algorithm, terms);
            Ok(())
        });
        Ok(())
    });
    Ok(())
}
