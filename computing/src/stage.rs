//! A stage: many tasks, run a few at a time, whose results come back in order.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use crate::backend::Part;
use crate::ops::Done;
use crate::registry::Call;
use crate::{Cancel, Engine, Error, Result, Task};

pub(crate) struct Job {
    pub(crate) call: Call,
    pub(crate) first_row: u64,
    pub(crate) inputs: Vec<Part>,
}

/// Yields each job's result, and nothing after an error.
pub(crate) struct Stage {
    engine: Engine,
    waiting: std::vec::IntoIter<Job>,
    started: u64,
    running: VecDeque<Receiver<Result<Done<Part>>>>,
    abandoned: Cancel,
}

impl Stage {
    /// Starts the jobs, with at most `ahead` of them for each thread started and not yet read.
    pub(crate) fn start(engine: &Engine, jobs: Vec<Job>, ahead: usize) -> Self {
        let first = jobs.len().min(ahead * engine.settings.threads);
        let mut stage = Self {
            engine: engine.clone(),
            waiting: jobs.into_iter(),
            started: 0,
            running: VecDeque::new(),
            abandoned: Cancel::default(),
        };
        (0..first).for_each(|_| stage.start_next());
        stage
    }

    /// Runs jobs that make blocks, and returns the blocks of each.
    pub(crate) fn blocks(engine: &Engine, jobs: Vec<Job>) -> Result<Vec<Vec<Part>>> {
        engine.check()?;
        // Finished blocks count against the budget, so looking far ahead costs no memory.
        Self::start(engine, jobs, 8).map(|done| Ok(done?.blocks)).collect()
    }

    /// Starts one more job, in a stage that has none waiting.
    pub(crate) fn push(&mut self, Job { call, first_row, inputs }: Job) {
        let (cancel, abandoned) = (self.engine.cancel.clone(), self.abandoned.clone());
        let task = Task { block: self.started, first_row, cancel, abandoned };
        let (sender, receiver) = sync_channel(1);
        self.engine.backend.run(call, task, inputs, Box::new(move |done| drop(sender.send(done))));
        self.running.push_back(receiver);
        self.started += 1;
    }

    /// The next result if it is there. It is waited for if over two jobs for each thread are unread.
    pub(crate) fn next_due(&mut self) -> Option<Result<Done<Part>>> {
        if self.running.len() > 2 * self.engine.settings.threads {
            return self.next();
        }
        let done = self.running.front()?.try_recv().ok()?;
        self.running.pop_front();
        Some(self.settle(done))
    }

    fn start_next(&mut self) {
        if let Some(job) = self.waiting.next() {
            self.push(job);
        }
    }

    fn settle(&mut self, done: Result<Done<Part>>) -> Result<Done<Part>> {
        let done = self.engine.check().and(done);
        match done {
            Ok(_) => self.start_next(),
            Err(_) => self.abandoned.cancel(),
        }
        done
    }
}

impl Iterator for Stage {
    type Item = Result<Done<Part>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.abandoned.is_cancelled() {
            return None;
        }
        let lost = |_| Err(Error::Invalid("the back end lost a task".into()));
        let done = self.running.pop_front()?.recv().unwrap_or_else(lost);
        Some(self.settle(done))
    }
}

impl Drop for Stage {
    /// Waits for the tasks under way, so that none holds memory or files once the call is over.
    fn drop(&mut self) {
        self.abandoned.cancel();
        self.running.drain(..).for_each(|task| drop(task.recv()));
    }
}
