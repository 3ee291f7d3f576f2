-- Takes the database from version 1 to version 2: what `tune run` and
-- `--objective energy` have measured.

-- A winner timed beside PyTorch's own kernel, for one call. The hooks launch no winner without one.
CREATE TABLE verdicts (
    fingerprint     TEXT NOT NULL,     -- of the winner
    gpu             TEXT NOT NULL,     -- the model's name
    pytorch         TEXT NOT NULL,     -- its version, and whether the hooks ran from C++ or Python
    form            TEXT NOT NULL,     -- the operator, its copies, and the switches that it reads
    problem         TEXT NOT NULL,     -- the key of the call's own problem, which has no ranges
    volume          REAL NOT NULL,     -- the product of its sizes, which orders the calls of a range
    faster          INTEGER NOT NULL,
    tune_us         REAL NOT NULL,     -- the GPU's time for the call, each way
    pytorch_us      REAL NOT NULL,
    tune_host_us    REAL NOT NULL,     -- and the host's
    pytorch_host_us REAL NOT NULL,
    measured        TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    PRIMARY KEY (fingerprint, gpu, pytorch, form, problem)
);

-- The last `tune run` of each command.
CREATE TABLE programs (
    command  TEXT NOT NULL,
    gpu      TEXT NOT NULL,
    account  TEXT NOT NULL,            -- as --json printed it, without the searches
    measured TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    PRIMARY KEY (command, gpu)
);

-- The last measurement of each kernel's energy.
CREATE TABLE energies (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    fingerprint TEXT NOT NULL,         -- of a trial or a winner
    gpu         TEXT NOT NULL,
    cache       TEXT NOT NULL,         -- as in runs
    joules      REAL NOT NULL,         -- for one call
    interval_j  REAL,                  -- half the 95% interval, if it was measured several times
    measured    TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    UNIQUE (fingerprint, gpu, cache)
);
