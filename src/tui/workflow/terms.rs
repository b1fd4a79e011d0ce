//! What `kilter schedule` takes as options, asked for on the Workflow screen.

use std::num::NonZeroUsize;

use anyhow::{Context, Error, Result, ensure};
use indexmap::IndexMap;

use crate::model::text::number_up_to;
use crate::ops::schedule::{Fitting, MOST_CAUTION};
use crate::resources::Preference;
use crate::schedule::{Algorithm, SolveRequest, Workflow};
use crate::tui::app::App;
use crate::tui::dialog;

/// Each with what it means, and its default.
const TERMS: [[&str; 3]; 8] = [
    ["machines", "how many of the fleet's best nodes it is offered", "32"],
    ["prefer", "what makes a node good: compute, flops=0.7,io=0.3", "speed"],
    ["iterations", "candidates that a search may try", "a second's"],
    ["caution", "heft, dls, ldbs, rdls: makespans a failure costs", "0; rdls 10"],
    ["quantile", "stochastic: the quantile to minimise, as 0.95", "the mean"],
    ["learn", "whether times come from earlier runs: yes or no", "yes"],
    ["user", "whose jobs they are", "the file's"],
    ["account", "the account that is charged", "the file's"],
];

/// The options that the admin has given; the others keep their defaults.
#[derive(Clone, Default)]
pub struct Terms {
    machines: Option<usize>,
    prefer: Option<Preference>,
    iterations: Option<usize>,
    caution: Option<f64>,
    quantile: Option<f64>,
    /// As they were typed.
    typed: IndexMap<&'static str, String>,
}

impl Terms {
    pub fn request(&self, algorithm: Algorithm, seed: u64) -> SolveRequest {
        let Self { iterations, caution, quantile, .. } = *self;
        SolveRequest { algorithm, seed, iterations, caution, quantile }
    }

    pub fn user(&self) -> Option<&str> {
        self.typed.get("user").map(String::as_str)
    }

    pub fn fitting(&self) -> Fitting<'_> {
        let learns = self.typed.get("learn").is_none_or(|it| it == "yes");
        Fitting { most: self.machines, prefer: self.prefer.as_ref(), learns }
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
            "learn" => ensure!(matches!(typed, None | Some("yes" | "no")), "give yes or no"),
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
    let typed = TERMS.map(|[name, ..]| app.workflow.terms.typed.get(name).cloned());
    let choices = TERMS.iter().zip(&typed).map(|([name, about, default], typed)| {
        [*name, about, typed.as_deref().unwrap_or(default)].map(String::from)
    });
    dialog::pick(app, "Set", choices.collect(), move |app, at| {
        let [name, about, default] = TERMS[at];
        let question = format!("{about}\nLeave it empty for the default: {default}.");
        dialog::ask(app, name, question, typed[at].as_deref().unwrap_or(""), move |app, typed| {
            let mut terms = app.workflow.terms.clone();
            terms.set(name, typed)?;
            super::open(app, app.workflow.path.clone(), algorithm, Some(terms));
            Ok(())
        });
        Ok(())
    });
    Ok(())
}
