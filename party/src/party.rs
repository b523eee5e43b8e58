//! One running party: what it stores, and what it is doing.
//!
//! Every method here and in the modules that extend [`Party`] may block, so async code calls them
//! on a blocking thread.

use std::collections::{HashMap, HashSet};
use std::net::TcpListener;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use computing::Engine;
use federation::{Card, Network};
use tokio::sync::watch;
use ulid::Ulid;

use crate::config::Config;
use crate::error::{Context, Result};
use crate::grants::Grant;
use crate::home::Home;
use crate::jobs::{JobRecord, Work};
use crate::models::ModelRecord;
use crate::peers::Peer;
use crate::protocol::Door;
use crate::store::{self, Records};
use crate::tables::TableRecord;

/// How long a stopping server waits for its jobs to wind down and for its peers to hear of it.
const FAREWELL: Duration = Duration::from_secs(3);

pub(crate) struct Party {
    pub home: Home,
    pub config: Config,
    pub card: Card,
    pub version: &'static str,
    pub engine: Engine,
    pub network: Network,
    /// Ticks when anything in the view of any job changes.
    pub changed: watch::Sender<()>,
    /// Wakes those who wait for a peer to return, or for threads to end.
    pub wake: Condvar,
    /// Where `tracing` events go outside the threads of jobs.
    pub server_log: tracing::Dispatch,
    state: Mutex<State>,
}

/// One lock covers all of this, since most rules span several kinds of record. It is never held
/// during a call to a peer or during heavy work.
pub(crate) struct State {
    pub tables: Records<TableRecord>,
    pub models: Records<ModelRecord>,
    pub peers: Records<Peer>,
    pub grants: Records<Grant>,
    pub jobs: Records<JobRecord>,
    /// The jobs whose thread is alive.
    pub working: HashMap<Ulid, Work>,
    /// The peers to whom a thread is carrying news.
    pub couriers: HashSet<String>,
    pub stopping: bool,
}

impl Party {
    /// Opens the store and starts to answer peers. The caller must be inside a tokio runtime.
    pub(crate) fn open(
        home: Home,
        config: Config,
        listener: TcpListener,
        version: &'static str,
    ) -> Result<Arc<Self>> {
        let url = config.url(listener.local_addr().cannot("read the peer port")?);
        let identity = home.identity(&config.name, &url)?;
        let card = identity.card();
        let db = store::open(&home.path("state/store"))?;
        let state = State {
            tables: Records::open(&db)?,
            models: Records::open(&db)?,
            peers: Records::open(&db)?,
            grants: Records::open(&db)?,
            jobs: Records::open(&db)?,
            working: HashMap::new(),
            couriers: HashSet::new(),
            stopping: false,
        };
        let catalogue = db.open_tree("catalogue").cannot("open the catalogue")?;
        let engine = Engine::open(&home.path("state/segments"), catalogue, config.engine())
            .cannot("open the stored tables")?;
        let door = Arc::new(Door::default());
        let network = Network::start(identity, listener, door.clone(), config.patience())
            .cannot("open the peer port")?;
        let party = Arc::new(Self {
            home,
            config,
            card,
            version,
            engine,
            network,
            changed: watch::Sender::new(()),
            wake: Condvar::new(),
            server_log: tracing::dispatcher::get_default(Clone::clone),
            state: Mutex::new(state),
        });
        door.open(&party);
        party.recover()?;
        Ok(party)
    }

    fn recover(self: &Arc<Self>) -> Result<()> {
        let mut state = self.state();
        self.sweep_tables(&state)?;
        self.sweep_models(&state)?;
        for peer in state.peers.iter() {
            // One unusable card must not keep the server from starting.
            if let Err(error) = self.network.pin(peer.card.clone()) {
                tracing::warn!("cannot use the card of {}: {error}", peer.card.name);
            }
        }
        self.interrupt_jobs(&mut state, "the server died while the job was running");
        self.review_jobs(&mut state);
        self.send_news(&mut state);
        Ok(())
    }

    /// Fails the running jobs, tells their peers, and closes the peer port.
    pub(crate) fn stop(self: &Arc<Self>) {
        let mut state = self.state();
        state.stopping = true;
        self.interrupt_jobs(&mut state, "the server was stopped while the job was running");
        self.wake.notify_all();
        let busy = |state: &mut State| !state.working.is_empty() || !state.couriers.is_empty();
        drop(self.wake.wait_timeout_while(state, FAREWELL, busy));
        self.network.shutdown();
    }

    pub(crate) fn name(&self) -> &str {
        &self.config.name
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        // Records are replaced whole, so a panic elsewhere leaves none half changed.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
