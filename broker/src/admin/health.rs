//! Whether the node is alive, and whether it is ready. An error says why not.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Starting,
    Serving,
    Stopping,
}

#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub stage: Stage,
    pub is_broker: bool,
    pub is_fenced: bool,
    pub knows_controller: bool,
}

/// Only what a restart can cure counts, so a long recovery or a lost quorum does not.
pub(super) fn live(silent_core: Option<usize>) -> Result<(), String> {
    silent_core.map_or(Ok(()), |core| Err(format!("core {core} does not answer")))
}

/// A broker stays ready without a quorum, since it goes on serving what it leads.
pub(super) fn ready(facts: &Facts) -> Result<(), String> {
    let problem = match facts.stage {
        Stage::Starting => "starting: joining the quorum, or recovering logs",
        Stage::Stopping => "shutting down",
        Stage::Serving if facts.is_broker && facts.is_fenced => "fenced by the controller",
        Stage::Serving if !facts.is_broker && !facts.knows_controller => "no controller is active",
        Stage::Serving => return Ok(()),
    };
    Err(problem.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BROKER: Facts =
        Facts { stage: Stage::Serving, is_broker: true, is_fenced: false, knows_controller: false };

    #[test]
    fn a_broker_is_ready_while_it_serves_unfenced_and_a_controller_while_one_is_active() {
        let controller = Facts { is_broker: false, is_fenced: true, ..BROKER };

        assert_eq!(ready(&BROKER), Ok(()));
        assert!(ready(&Facts { is_fenced: true, ..BROKER }).unwrap_err().contains("fenced"));
        assert!(ready(&Facts { stage: Stage::Stopping, ..BROKER }).unwrap_err().contains("down"));
        assert!(ready(&controller).unwrap_err().contains("no controller"));
        assert_eq!(ready(&Facts { knows_controller: true, ..controller }), Ok(()));
    }
}
