//! Nodes in memory, which go wrong at a chosen request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tempfile::TempDir;
use tokio::sync::{Notify, watch};

use super::*;
use crate::model::change::{Change, Outcome, reads_as};
use crate::model::request::{Answer, FileEntry, Output, Source, Unreachable};
use crate::model::{Control, NodeName};
use crate::transport::{Invocation, Lane, Link, Permit, WriteError};

/// By (node, path).
pub type Files = BTreeMap<(usize, String), String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The connection drops before the node acts, or after.
    Lost { acted: bool },
    /// Kilter dies before the node acts, or after.
    Killed { acted: bool },
    /// The admin asks to stop.
    Stop,
}

#[derive(Default)]
pub struct World {
    pub files: Files,
    /// The nodes written to, in order.
    pub writes: Vec<usize>,
    /// The request, counted from 1, that meets a fault.
    pub fault: Option<(usize, Fault)>,
    pub down: Option<usize>,
    /// A node whose kernel keeps this in place of the next value written.
    pub clamp: Option<(usize, &'static str)>,
    pub requests: usize,
    pub locked: BTreeSet<usize>,
    control: Control,
}

#[derive(Clone)]
pub struct Rig {
    world: Arc<Mutex<World>>,
    killed: Arc<Notify>,
    pub state: Arc<TempDir>,
}

struct Node(usize, Rig);

pub fn name(node: usize) -> NodeName {
    format!("node{node:04}").parse().unwrap()
}

impl Rig {
    pub fn new(files: Files) -> Self {
        let world = Arc::new(Mutex::new(World { files, ..World::default() }));
        Self { world, killed: Arc::default(), state: Arc::new(TempDir::new().unwrap()) }
    }

    pub fn world(&self) -> std::sync::MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn recorded(&self) -> crate::apply::Run {
        journal::read(&index::list([self.state.path().to_owned()]).unwrap()[0].path).unwrap()
    }

    fn links(&self) -> BTreeMap<NodeName, Arc<dyn Link>> {
        (1..100).map(|n| (name(n), Arc::new(Node(n, self.clone())) as Arc<dyn Link>)).collect()
    }

    /// `None` if Kilter died.
    pub async fn try_run(
        &self,
        preview: &Preview,
    ) -> Option<Result<RunProgress, journal::JournalError>> {
        let cluster = Access {
            permit: Permit::unless(false).unwrap(),
            links: self.links(),
            slurm: &crate::slurm::Absent("no Slurm"),
            state: self.state.path(),
            user: "ops@head".into(),
            latest: Default::default(),
            on_start: &|| {},
            resting: Default::default(),
        };
        let (control, progress) = (Control::default(), watch::Sender::default());
        self.world().control = control.clone();
        tokio::select! {
            result = carry_out(preview, &cluster, &control, &progress) => Some(result),
            () = self.killed.notified() => None,
        }
    }

    pub async fn run(&self, preview: Preview) -> RunProgress {
        self.try_run(&preview).await.unwrap().unwrap()
    }

    pub async fn resume(&self) -> RunProgress {
        self.run(self.preview_resume(self.recorded()).await).await
    }

    pub async fn preview_resume(&self, run: crate::apply::Run) -> Preview {
        let mut preview = Preview::resume(run, &|_| true);
        if preview.direction() == crate::plan::changes::Direction::Apply {
            let run = recheck(&preview, &self.links(), &crate::slurm::Absent("no Slurm")).await;
            preview = Preview::resume(run, &|_| true);
        }
        preview
    }

    pub async fn undo(&self) -> RunProgress {
        self.run(Preview::undo(self.recorded(), &|_| true)).await
    }
}

impl Node {
    async fn serve<T>(&self, act: impl FnOnce(&mut World) -> T) -> Result<T, WriteError> {
        let why = Unreachable::new("connection lost", "");
        let fault = {
            let mut world = self.1.world();
            world.requests += 1;
            match world.fault.filter(|(at, _)| *at == world.requests).map(|(_, fault)| fault) {
                _ if world.down == Some(self.0) => return Err(WriteError::NotSent(why)),
                None => return Ok(act(&mut world)),
                Some(Fault::Stop) => {
                    world.control.cancel();
                    return Ok(act(&mut world));
                }
                Some(fault @ (Fault::Lost { acted } | Fault::Killed { acted })) => {
                    acted.then(|| act(&mut world));
                    fault
                }
            }
        };
        if let Fault::Killed { .. } = fault {
            self.1.killed.notify_one();
            std::future::pending::<()>().await;
        }
        Err(WriteError::Lost(why))
    }

    /// No write may be sent that the journal on disk does not already hold.
    fn write(&self, world: &mut World, path: &str, to: Option<&str>) -> Outcome {
        let run = self.1.recorded();
        let begun = run.plan.steps.iter().zip(&run.steps).any(|(step, state)| {
            (step.target.node(), step.action.path(), state.standing.status)
                == (Some(&name(self.0)), Some(path), StepStatus::Unknown)
        });
        assert!(begun, "{path} was written ahead of the journal");
        world.writes.push(self.0);
        match world.clamp.take_if(|(node, _)| *node == self.0).map(|(_, kept)| kept).or(to) {
            Some(text) => world.files.insert((self.0, path.into()), text.into()),
            None => world.files.remove(&(self.0, path.into())),
        };
        Outcome::Done
    }
}

impl Link for Node {
    fn address(&self) -> BoxFuture<'_, Result<String, Unreachable>> {
        unreachable!()
    }

    fn run(&self, _: Permit, _: Invocation) -> BoxFuture<'_, Result<Output, WriteError>> {
        unreachable!()
    }

    fn read<'a>(
        &'a self,
        _: Lane,
        sources: &'a [Source],
    ) -> BoxFuture<'a, Result<Vec<Answer>, Unreachable>> {
        let answer = |world: &World, source: &Source| match source {
            Source::Contents(paths) | Source::Files(paths) => {
                let entry = |path: String| {
                    Some(FileEntry {
                        text: Ok(world.files.get(&(self.0, path.clone()))?.clone()),
                        path,
                    })
                };
                Answer::Files(paths.iter().filter_map(|path| entry(path.to_string())).collect())
            }
            _ => Answer::Files(Vec::new()),
        };
        Box::pin(async move {
            let answers = self.serve(|world| sources.iter().map(|s| answer(world, s)).collect());
            answers.await.map_err(|(WriteError::Lost(why) | WriteError::NotSent(why))| why)
        })
    }

    fn change<'a>(
        &'a self,
        _: Permit,
        change: &'a Change,
    ) -> BoxFuture<'a, Result<Outcome, WriteError>> {
        Box::pin(self.serve(move |world| match change {
            Change::SetValue { path, from, to } => {
                assert!(reads_as(&world.files[&(self.0, path.clone())], from));
                self.write(world, path, Some(to))
            }
            Change::ReplaceFile { path, from, to } => {
                assert_eq!(world.files.get(&(self.0, path.clone())), from.as_ref());
                self.write(world, path, to.as_deref())
            }
            Change::Lock { .. } => {
                world.locked.insert(self.0);
                Outcome::Done
            }
            Change::Unlock { .. } => {
                world.locked.remove(&self.0);
                Outcome::Done
            }
        }))
    }
}
