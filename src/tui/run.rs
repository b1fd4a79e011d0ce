//! The loop: events in, effects carried out, a frame drawn.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use crossterm::event::{Event, EventStream, KeyCode, KeyEventKind};
use futures_util::{FutureExt, StreamExt};
use rustix::process::{Signal, getpid, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::app::{App, Effect, Update};
use super::terminal::{self, Terminal};
use super::{frame, mouse};

/// How often new data reaches the screen. A key is answered at once.
const REFRESH: Duration = Duration::from_millis(400);

pub async fn run(mut app: App) -> Result<()> {
    let mut hang_ups = signal(SignalKind::hangup())?;
    let mut terminations = signal(SignalKind::terminate())?;
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut ticks = tokio::time::interval(REFRESH);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut work = JoinSet::<Update>::new();

    terminal::keep_panics();
    let mut panics = 0;
    let mut screen = Terminal::take(app.mouse)?;
    let mut events = EventStream::new();
    let ended = 'console: loop {
        for effect in std::mem::take(&mut app.effects) {
            match effect {
                Effect::Work(job) => drop(work.spawn(job)),
                Effect::Copy(text) => screen.copy(&text)?,
                Effect::Mouse(on) => screen.mouse(on)?,
                Effect::Repaint => screen.repaint(),
                Effect::Quit => break 'console Ok(()),
                away @ (Effect::Shell(_) | Effect::Suspend) => {
                    // The event reader would steal the other program's keys.
                    drop(events);
                    // It leaves a wake-up behind, and crossterm misses a key that it finds with one.
                    _ = crossterm::event::poll(Duration::ZERO);
                    drop(screen);
                    let outcome = step_away(away).await;
                    // A Ctrl-C meanwhile was meant for that program.
                    interrupts.recv().now_or_never();
                    (screen, events) = (Terminal::take(app.mouse)?, EventStream::new());
                    app.report(outcome);
                }
            }
        }
        // A panic on a thread that nobody waits for has no other way to be seen.
        let earlier = std::mem::replace(&mut panics, terminal::panics());
        if panics > earlier && !app.notice.as_ref().is_some_and(|it| it.is_error) {
            app.report(Err(anyhow!(
                "Kilter has met a bug and carries on; it is described when you quit"
            )));
        }
        if let Err(error) = screen.draw(|buffer| frame::draw(&mut app, buffer)) {
            break Err(error);
        }
        tokio::select! {
            event = events.next() => match event {
                Some(Ok(event)) => take_in(&mut app, event),
                Some(Err(error)) => break Err(error),
                None => break Ok(()),
            },
            Some(update) = work.join_next() => {
                app.refresh();
                app.attempt(|app| update?(app));
            }
            _ = ticks.tick() => app.refresh(),
            _ = hang_ups.recv() => break Ok(()),
            _ = terminations.recv() => break Ok(()),
            _ = interrupts.recv() => break Ok(()),
        }
    };
    drop(screen);
    // However the console ends, a step that is being written is finished and journalled, and a
    // command is ended on the nodes.
    app.jobs.iter().for_each(|job| job.control.cancel());
    while super::plan::is_running(&app) || super::exec::is_running(&app) {
        tokio::select! {
            Some(update) = work.join_next() => app.attempt(|app| update?(app)),
            _ = interrupts.recv() => break,
            _ = terminations.recv() => break,
        }
    }
    Ok(ended?)
}

fn take_in(app: &mut App, event: Event) {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => app.press(key),
        // Pasted text is only ever typed into a question; it never runs as keys, nor confirms.
        Event::Paste(text) if app.dialog.as_ref().is_some_and(|dialog| dialog.takes_text()) => {
            text.chars().for_each(|c| {
                app.press(KeyCode::Char(if c.is_control() { ' ' } else { c }).into())
            });
        }
        Event::Mouse(event) if app.dialog.is_none() => app.attempt(|app| {
            mouse::take_in(app, event);
            Ok(())
        }),
        _ => {}
    }
}

async fn step_away(effect: Effect) -> Result<()> {
    let Effect::Shell(command) = effect else { return Ok(kill_process(getpid(), Signal::TSTP)?) };
    let program = command.get_program().to_string_lossy().into_owned();
    let status = tokio::process::Command::from(command).status().await;
    let status = status.with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}
