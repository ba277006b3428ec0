//! The numbered migrations. A released one is never edited: a change of format is a new one at the end.

pub(super) const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE meta (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL);
    CREATE TABLE cursors (host TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (host, key)) WITHOUT ROWID;
    CREATE TABLE agents (id TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE goals (
        id INTEGER PRIMARY KEY, agent TEXT, name TEXT, lead TEXT, folder TEXT, open INTEGER NOT NULL, json TEXT NOT NULL
    );
    CREATE INDEX goals_by_agent ON goals (agent, id);
    CREATE INDEX open_goals ON goals (id) WHERE open;
    CREATE TABLE environments (goal INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE baselines (goal INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE turns (goal INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (goal, number)) WITHOUT ROWID;
    CREATE TABLE history (sequence INTEGER PRIMARY KEY, goal INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE TABLE outbox (sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, json TEXT NOT NULL);
"];
