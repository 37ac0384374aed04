//! Threads that make one core's blocking calls. They start on demand and end when unused.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Condvar, Mutex},
    thread,
    time::Duration,
};

use super::{AbortOnPanic, MAX_WORKERS, cpus};

const LINGER: Duration = Duration::from_secs(2);

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Helpers {
    thread_name: String,
    cpus: Vec<usize>,
    state: Mutex<State>,
    job_queued: Condvar,
    thread_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// Each job has a task that waits for it or a descriptor to close, and those bound the queue.
    jobs: VecDeque<Job>,
    threads: usize,
    busy: usize,
    finishing: bool,
}

impl Helpers {
    pub fn new(core_name: &str, cpus: &[usize]) -> Arc<Self> {
        Arc::new(Self {
            thread_name: format!("{core_name}-io"),
            cpus: cpus.to_vec(),
            state: Mutex::default(),
            job_queued: Condvar::new(),
            thread_ended: Condvar::new(),
        })
    }

    /// Fails only if there is no helper and none can be started.
    pub fn run(self: &Arc<Self>, job: Job) -> io::Result<()> {
        let mut state = self.state.lock().unwrap();
        if state.jobs.len() + state.busy >= state.threads && state.threads < MAX_WORKERS {
            let helpers = self.clone();
            match thread::Builder::new()
                .name(self.thread_name.clone())
                .spawn(move || helpers.work())
            {
                Ok(_) => state.threads += 1,
                Err(error) if state.threads == 0 => {
                    drop(state); // dropping the job may close a file, which comes back here
                    return Err(error);
                }
                Err(_) => {}
            }
        }
        state.jobs.push_back(job);
        drop(state);
        self.job_queued.notify_one();
        Ok(())
    }

    fn work(&self) {
        let _abort = AbortOnPanic;
        // Another core may have started this thread, by closing one of our files.
        _ = cpus::hold_thread_to(&self.cpus);
        let mut state = self.state.lock().unwrap();
        loop {
            let has_nothing = |state: &mut State| state.jobs.is_empty() && !state.finishing;
            state = self.job_queued.wait_timeout_while(state, LINGER, has_nothing).unwrap().0;
            let Some(job) = state.jobs.pop_front() else { break };
            state.busy += 1;
            drop(state);
            job();
            state = self.state.lock().unwrap();
            state.busy -= 1;
        }
        state.threads -= 1;
        self.thread_ended.notify_all();
    }

    /// Waits for every queued job. Files that outlive the core can still be closed afterwards.
    pub fn finish(&self) {
        let mut state = self.state.lock().unwrap();
        state.finishing = true;
        self.job_queued.notify_all();
        drop(self.thread_ended.wait_while(state, |state| state.threads > 0).unwrap());
    }
}
