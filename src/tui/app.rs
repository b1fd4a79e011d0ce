//! The console's state. Changing it does no I/O: what must happen is left as effects for the loop.

use std::collections::BTreeMap;
use std::future::Future;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use crossterm::event::KeyEvent;
use futures_util::future::BoxFuture;

use super::dialog::{self, Dialog};
use super::filter::Filter;
use super::keys::{Action, Keymap};
use super::theme::Theme;
use super::view::{Age, View};
use super::{TABS, discover, drift, fleet, node, org, place, plan, problems, select, workflow};
use crate::cluster::{Cluster, panics};
use crate::model::{Cancelled, Control, NodeName};
use crate::watch::{Duty, Situation, Watch};

/// What finished work does to the console.
pub type Update = Box<dyn FnOnce(&mut App) -> Result<()> + Send>;

/// What an action leaves for the loop to do.
pub enum Effect {
    /// Runs in the background.
    Work(BoxFuture<'static, Update>),
    Copy(String),
    /// Hands the terminal to a program until it ends.
    Shell(Command),
    Mouse(bool),
    Suspend,
    Repaint,
    Quit,
}

/// Background work that has not ended.
pub struct BackgroundJob {
    pub doing: &'static str,
    pub control: Control,
    id: u64,
}

/// A message in the console's last line.
pub struct Notice {
    pub text: String,
    pub is_error: bool,
}

/// All that the console shows and remembers, with each screen's own state.
pub struct App {
    pub watch: Arc<Watch>,
    pub cluster: Arc<Cluster>,
    pub theme: Theme,
    pub keymap: Keymap,
    pub mouse: bool,

    pub situation: Situation,
    /// The situation is kept while polling goes on.
    pub frozen: bool,
    pub filter: Filter,
    pub tab: usize,
    /// The views opened over the tab's first one.
    opened: Vec<&'static View>,
    pub dialog: Option<Dialog>,
    pub notice: Option<Notice>,
    /// The warning that has been shown already.
    warned: Option<String>,
    pub jobs: Vec<BackgroundJob>,
    jobs_started: u64,
    /// When each kind of background work last succeeded.
    finished: BTreeMap<&'static str, jiff::Timestamp>,
    pub effects: Vec<Effect>,

    pub fleet: fleet::State,
    pub node: node::State,
    pub drift: drift::State,
    pub file_diff: super::file_diff::State,
    pub plan: plan::State,
    pub problems: problems::State,
    pub inference: super::inference::State,
    pub allow: super::allow::State,
    pub values: super::values::State,
    pub exec: super::exec::State,
    pub changes: super::changes::State,
    pub proposals: super::proposals::State,
    pub queue: super::queue::State,
    pub org: org::State,
    pub place: place::State,
    pub workflow: workflow::State,
    pub select: select::State,
    pub discover: discover::State,
}

impl App {
    pub fn new(cluster: Arc<Cluster>, theme: Theme, keymap: Keymap) -> Self {
        let doubt = cluster.slip.iter().chain(&cluster.inventory.warnings).next().cloned();
        let mut app = Self {
            watch: Watch::new(cluster.clone()),
            situation: Situation::default(),
            mouse: cluster.settings.mouse,
            cluster,
            theme,
            keymap,
            frozen: false,
            filter: Filter::default(),
            tab: 0,
            opened: Vec::new(),
            dialog: None,
            notice: doubt.map(|text| Notice { text, is_error: true }),
            warned: None,
            jobs: Vec::new(),
            jobs_started: 0,
            finished: BTreeMap::new(),
            effects: Vec::new(),
            fleet: Default::default(),
            node: Default::default(),
            drift: Default::default(),
            file_diff: Default::default(),
            plan: Default::default(),
            problems: Default::default(),
            inference: Default::default(),
            allow: Default::default(),
            values: Default::default(),
            exec: Default::default(),
            changes: Default::default(),
            proposals: Default::default(),
            queue: Default::default(),
            org: Default::default(),
            place: Default::default(),
            workflow: Default::default(),
            select: Default::default(),
            discover: Default::default(),
        };
        app.refresh();
        app
    }

    /// Takes the latest situation.
    pub fn refresh(&mut self) {
        if let Err(bug) = panics::catch(|| self.take_situation()) {
            self.notice =
                Some(Notice { text: format!("this screen is out of date: {bug}"), is_error: true });
        }
    }

    fn take_situation(&mut self) {
        let warning = self.cluster.slurm.warning().or_else(|| self.cluster.history.warning());
        let warning = self.cluster.attachment.warning().or(warning);
        if warning != self.warned {
            self.notice = warning.clone().map(|text| Notice { text, is_error: true });
            self.warned = warning;
        }
        discover::refresh(self);
        if !self.frozen {
            self.situation = self.watch.situation();
            self.filter.follow(&self.situation.queue);
            fleet::refresh(self);
            drift::refresh(self);
            (self.view().refreshed)(self);
        }
    }

    pub fn press(&mut self, key: KeyEvent) {
        self.notice = None;
        self.attempt(|app| match app.dialog.take() {
            Some(open) => dialog::press(app, open, key),
            None => match app.keymap.find(app.view(), key) {
                Some(action) => app.act(action),
                None => app.keymap.elsewhere(key).map_or(Ok(()), |why| Err(anyhow!(why))),
            },
        });
    }

    /// On any screen, a refresh also takes up changed rules, and is then done again under them.
    pub fn act(&mut self, action: &'static Action) -> Result<()> {
        if action.name == "refresh" {
            self.file_diff = Default::default();
            let view = self.view();
            let reload = |cluster: &Cluster, _: &_| {
                crate::ops::reload_rules(cluster).context("the rules stay as they were")
            };
            self.start_blocking("reading the rules", reload, move |app, has_changed| {
                if !has_changed {
                    return Ok(());
                }
                app.watch.hurry(Duty::Heat);
                drift::infer(app)?;
                let again = if app.is_showing(view) { (action.run)(app) } else { Ok(()) };
                app.say("the changed rules are now in force");
                again
            });
        }
        (action.run)(self)
    }

    /// Does something to the console, and shows its failure or its panic.
    pub fn attempt(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) {
        let outcome = panics::catch(|| action(self));
        self.report(outcome.unwrap_or_else(|bug| Err(bug.into())));
    }

    /// Shows a failure: on the bottom line or, if it has several lines, in a window.
    pub fn report(&mut self, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        let text = format!("{error:#}");
        if text.contains('\n') && self.dialog.is_none() {
            dialog::read(self, "error", text);
        } else {
            self.notice = Some(Notice { is_error: !error.is::<Cancelled>(), text });
        }
    }

    pub fn say(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_error: false });
    }

    pub fn view(&self) -> &'static View {
        self.opened.last().unwrap_or(&TABS[self.tab])
    }

    pub fn is_showing(&self, view: &View) -> bool {
        self.view().name == view.name
    }

    pub fn breadcrumb(&self) -> String {
        let names: Vec<_> =
            [TABS[self.tab]].iter().chain(&self.opened).map(|view| view.name).collect();
        names.join(" > ").to_lowercase()
    }

    /// Goes to a tab, or opens any other view over the present one.
    pub fn show(&mut self, view: &'static View) -> Result<()> {
        match TABS.iter().position(|tab| tab.name == view.name) {
            Some(tab) => (self.tab, self.opened) = (tab, Vec::new()),
            None => {
                let below = self.opened.iter().take_while(|open| open.name != view.name).count();
                self.opened.truncate(below);
                self.opened.push(view);
            }
        }
        self.arrive()
    }

    /// Closes the top view, and says whether there was one to close.
    pub fn back(&mut self) -> Result<bool> {
        let closed = self.opened.pop().is_some();
        if closed {
            self.arrive()?;
        }
        Ok(closed)
    }

    fn arrive(&mut self) -> Result<()> {
        self.cluster.focus(None);
        (self.view().shown)(self)
    }

    /// The nodes that the present view points at.
    pub fn chosen(&self) -> Result<Vec<NodeName>> {
        Some((self.view().nodes)(self))
            .filter(|nodes| !nodes.is_empty())
            .context("no node is chosen here")
    }

    /// Starts background work, which replaces any that is `doing` the same. `done` gets its
    /// result; a failure of either is shown.
    pub fn start<T, F>(
        &mut self,
        doing: &'static str,
        work: impl FnOnce(Arc<Cluster>, Control) -> F,
        done: impl FnOnce(&mut App, T) -> Result<()> + Send + 'static,
    ) where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.jobs.extract_if(.., |job| job.doing == doing).for_each(|job| job.control.cancel());
        self.jobs_started += 1;
        let (id, control) = (self.jobs_started, Control::default());
        let work = work(self.cluster.clone(), control.clone());
        self.jobs.push(BackgroundJob { doing, control, id });
        self.effects.push(Effect::Work(Box::pin(async move {
            let result = panics::catch_async(work).await;
            Box::new(move |app: &mut App| match app.jobs.iter().position(|job| job.id == id) {
                Some(at) => {
                    app.jobs.remove(at);
                    let result = result??;
                    app.finished.insert(doing, app.cluster.now());
                    done(app, result)
                }
                None => Ok(()),
            }) as Update
        })));
    }

    /// As [`App::start`], for work that blocks on the disk or the CPU.
    pub fn start_blocking<T: Send + 'static>(
        &mut self,
        doing: &'static str,
        work: impl FnOnce(&Cluster, &Control) -> Result<T> + Send + 'static,
        done: impl FnOnce(&mut App, T) -> Result<()> + Send + 'static,
    ) {
        self.start(
            doing,
            |cluster, control| async move {
                tokio::task::spawn_blocking(move || work(&cluster, &control)).await?
            },
            done,
        );
    }

    /// For a view that shows the result of background work.
    pub fn age_of(&self, doing: &str, verb: &'static str) -> Age {
        Age::Of(verb, self.finished.get(doing).copied())
    }

    pub fn is(&self, doing: &str) -> bool {
        self.jobs.iter().any(|job| job.doing == doing)
    }
}

/// The situation's part, if it is not the one that a screen has `seen`, which it then becomes.
pub fn renewed<'a, T>(seen: &mut Option<Arc<T>>, now: &'a Option<Arc<T>>) -> Option<&'a Arc<T>> {
    let now =
        now.as_ref().filter(|now| seen.as_ref().is_none_or(|seen| !Arc::ptr_eq(seen, now)))?;
    *seen = Some(now.clone());
    Some(now)
}
