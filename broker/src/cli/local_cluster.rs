//! `corelane start --nodes N`: a cluster on this machine, each node in a process of its own.

use std::{
    env, io,
    process::{Child, Command},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use super::{log_options::LogOptions, start::StartError};
use crate::{
    config::Address,
    platform::{self, CoreSpec, EngineChoice, Io},
};

pub(super) const MAX_NODES: u16 = 9;
const MAX_VOTERS: u16 = 5;
const CHECK_EVERY: Duration = Duration::from_millis(200);

pub(super) struct LocalCluster<'a> {
    pub nodes: u16,
    /// The brokers take ports from here on, and the controllers those after them.
    pub first_port: u16,
    pub overrides: &'a [(String, String)],
    pub log: LogOptions,
}

impl LocalCluster<'_> {
    pub(super) fn run(&self) -> Result<(), StartError> {
        let core = CoreSpec { name: "launcher".to_owned(), cpu: None };
        let outcome = platform::run_main_core(EngineChoice::Epoll, core, async |io| {
            let mut children = Vec::new();
            let outcome = self.start_and_watch(&io, &mut children).await;
            for child in &mut children {
                if child.try_wait().is_ok_and(|status| status.is_none()) {
                    kill_process(Pid::from_child(child), Signal::TERM).ok();
                }
            }
            children.iter_mut().for_each(|child| drop(child.wait()));
            outcome
        });
        outcome.map_err(StartError::Platform)?
    }

    /// A node that is killed or stopped is left so, since that is how one tries out a failover.
    async fn start_and_watch(&self, io: &Io, children: &mut Vec<Child>) -> Result<(), StartError> {
        for node in 1..=self.nodes {
            let child = self.spawn(node).map_err(StartError::Launch)?;
            let (port, pid) = (self.first_port + node - 1, child.id());
            tracing::info!("node {node} is process {pid}, for clients at localhost:{port}");
            children.push(child);
        }
        while io.timeout_at(io.now() + CHECK_EVERY, io.shutdown_signal()).await.is_none() {
            let ended: Vec<_> =
                children.iter_mut().map(|it| it.try_wait().ok().flatten()).collect();
            let failed = ended.iter().position(|status| status.and_then(|it| it.code()) > Some(0));
            if let Some(index) = failed {
                return Err(StartError::LocalNode(index + 1));
            }
            if ended.iter().all(Option::is_some) {
                break;
            }
        }
        Ok(())
    }

    fn spawn(&self, node: u16) -> io::Result<Child> {
        let mut command = Command::new(env::current_exe()?);
        command.args(self.log.to_arguments()).args(["start", "--launched-as"]);
        command.arg(node.to_string());
        for (key, value) in self.settings(node) {
            command.arg("--override").arg(format!("{key}={value}"));
        }
        command.spawn()
    }

    /// Later ones win: the user's stand between the defaults and what tells the nodes apart.
    fn settings(&self, node: u16) -> Vec<(&str, String)> {
        let address = |place: u16| format!("localhost:{}", self.first_port + place - 1);
        let voters = 1..=self.nodes.min(MAX_VOTERS);
        let (mut roles, mut listeners) = ("broker", format!("PLAINTEXT://{}", address(node)));
        if voters.contains(&node) {
            roles = "broker,controller";
            listeners += &format!(",CONTROLLER://{}", address(self.nodes + node));
        }
        let voters: Vec<_> =
            voters.map(|id| format!("{id}@{}", address(self.nodes + id))).collect();
        let given_dirs = self.overrides.iter().rfind(|(key, _)| key == "log.dirs");
        let parents = given_dirs.map_or("./corelane-cluster", |(_, dirs)| dirs).split(',');
        let dirs: Vec<_> = parents.map(|parent| format!("{}/node-{node}", parent.trim())).collect();

        let mut settings = vec![("default.replication.factor", self.nodes.min(3).to_string())];
        settings.extend(self.overrides.iter().map(|(key, value)| (key.as_str(), value.clone())));
        settings.extend([
            ("node.id", node.to_string()),
            ("process.roles", roles.to_owned()),
            ("listeners", listeners),
            ("controller.listener.names", "CONTROLLER".to_owned()),
            ("controller.quorum.voters", voters.join(",")),
            ("log.dirs", dirs.join(",")),
        ]);
        let given_admin = self.overrides.iter().rfind(|(key, _)| key == "admin.listener");
        if let Some(first) = given_admin.and_then(|(_, address)| Address::parse(address.trim())) {
            let port = if first.port == 0 { 0 } else { first.port.saturating_add(node - 1) };
            settings.push(("admin.listener", Address { port, ..first }.to_string()));
        }
        settings
    }
}

/// Stops a node even if its launcher is killed.
pub(super) fn end_with_launcher() -> Result<(), StartError> {
    set_parent_process_death_signal(Some(Signal::TERM)).map_err(|e| StartError::Launch(e.into()))
}
