//! Carries news of jobs to peers, and keeps trying while a peer is away.
//!
//! Who has yet to be told is stored with each job, so news outlives a restart of either side.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use ulid::Ulid;

use super::record::{JobRecord, JobState, News, Why};
use crate::party::{Party, State};
use crate::protocol::{CallError, Request};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

impl Party {
    /// Sees that each peer with news to hear has a courier. One that is away delays no other.
    pub(crate) fn send_news(self: &Arc<Self>, state: &mut State) {
        for peer in state.jobs.iter().flat_map(|job| &job.untold) {
            if state.couriers.contains(peer) || state.peers.get(peer).is_none() {
                continue;
            }
            let (party, name) = (self.clone(), peer.clone());
            let thread = std::thread::Builder::new().name("courier".into());
            match thread.spawn(move || party.carry_news(&name)) {
                Ok(_) => drop(state.couriers.insert(peer.clone())),
                Err(error) => tracing::error!("cannot start a thread to call {peer}: {error}"),
            }
        }
        self.wake.notify_all();
    }

    fn carry_news(self: &Arc<Self>, peer: &str) {
        let mut pause = FIRST_PAUSE;
        let mut state = self.state();
        while state.peers.get(peer).is_some() {
            let untold = state.jobs.iter().find(|job| job.untold.contains(peer));
            let Some(id) = untold.map(|job| job.id) else { break };
            drop(state);
            let told = self.exchange_news(id, peer);
            state = self.state();
            let Err(error) = told else {
                pause = FIRST_PAUSE;
                continue;
            };
            if state.stopping {
                break;
            }
            if pause == FIRST_PAUSE {
                tracing::warn!("cannot tell {peer} about job {id}, and will keep trying: {error}");
            }
            state = self.wake.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        state.couriers.remove(peer);
        self.wake.notify_all();
    }

    /// Tells `peer` where we stand in a job, and learns where it stands.
    pub(crate) fn exchange_news(
        self: &Arc<Self>,
        id: Ulid,
        peer: &str,
    ) -> Result<(), federation::Error> {
        let news = |job: &JobRecord| job.deals_with(peer).then(|| job.news());
        let Some(news) = self.state().jobs.get(&id.to_string()).and_then(news) else {
            return Ok(());
        };
        let told = news.revision;
        let answer = match self.call::<Option<News>>(peer, &Request::News { id, news }) {
            Ok(news) => news.ok_or_else(|| format!("{peer} has no record of the job")),
            Err(CallError::Incompatible(why)) => Err(why),
            Err(CallError::Unreachable(error)) => return Err(error),
        };
        self.change_job(&mut self.state(), id, |job| {
            if job.revision == told {
                job.untold.remove(peer);
            }
            match answer {
                Ok(news) => job.hear(peer, news),
                Err(_) if job.started.is_some() && job.can_lose(peer) => {}
                Err(why) => job.end(JobState::Failed(Why::open(why))),
            }
        });
        Ok(())
    }

    /// The other end of [`Party::exchange_news`]. To a peer that is not in it, a job does not exist.
    pub(crate) fn swap_news(self: &Arc<Self>, from: &str, id: Ulid, news: News) -> Option<News> {
        let mut state = self.state();
        state.jobs.get(&id.to_string()).filter(|job| job.deals_with(from))?;
        self.change_job(&mut state, id, |job| job.hear(from, news));
        state.jobs.get(&id.to_string()).map(|job| job.news())
    }
}
