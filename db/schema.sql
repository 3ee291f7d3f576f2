-- Version 1 of the database. A later version adds a file of its own that migrates this one.

CREATE TABLE gpus (
    id              INTEGER PRIMARY KEY,
    name            TEXT NOT NULL,
    capability      INTEGER NOT NULL,  -- 90 for compute capability 9.0
    multiprocessors INTEGER NOT NULL,
    UNIQUE (name, capability, multiprocessors)
);

CREATE TABLE problems (
    id      INTEGER PRIMARY KEY,
    key     TEXT NOT NULL UNIQUE,      -- gemm m=1023 n=1024 k=1027 dtype=f32 layout=nn align_a=4
    op      TEXT NOT NULL,             -- gemm, or the name of a user's space
    variant TEXT NOT NULL,             -- the key without sizes and alignments
    shape   TEXT NOT NULL              -- the key without alignments; '' if lookup must always
                                       -- consider the problem, as for a range
);
CREATE INDEX problems_by_shape ON problems (variant, shape);

-- One problem tuned once on one GPU.
CREATE TABLE runs (
    id         INTEGER PRIMARY KEY,
    gpu_id     INTEGER NOT NULL REFERENCES gpus,
    problem_id INTEGER NOT NULL REFERENCES problems,
    uid        TEXT NOT NULL UNIQUE DEFAULT (lower(hex(randomblob(12)))),  -- the same in any copy
    started    TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    problem    TEXT NOT NULL,          -- the key and the arguments that were timed
    name       TEXT NOT NULL,          -- labels from a table of shapes
    group_name TEXT NOT NULL,
    space      TEXT NOT NULL,
    strategy   TEXT NOT NULL,
    seed       INTEGER NOT NULL,
    cache      TEXT NOT NULL,          -- cold or warm, then the timing unless that was chained
    versions   TEXT NOT NULL           -- JSON: tune, driver, nvrtc and the vendor's library
);
CREATE INDEX runs_by_problem ON runs (problem_id, gpu_id);

CREATE TABLE trials (
    id           INTEGER PRIMARY KEY,
    run_id       INTEGER NOT NULL REFERENCES runs,
    number       INTEGER NOT NULL,     -- in its run, from 1
    family       TEXT NOT NULL,
    config       TEXT NOT NULL,        -- family=simt,tile_m=128,...
    fingerprint  TEXT NOT NULL,        -- of the source, plan, compiler and checks
    outcome      TEXT NOT NULL CHECK (outcome IN
                     ('ok', 'pruned', 'compile_error', 'launch_error', 'crash', 'timeout', 'wrong')),
    detail       TEXT NOT NULL,        -- why it was not ok, or why its time is in doubt
    time_us      REAL,                 -- the median of `samples`, or its twin's if pruned as a copy
    samples      INTEGER NOT NULL,
    rel_error    REAL,
    registers    INTEGER NOT NULL,
    spill_bytes  INTEGER NOT NULL,
    shared_bytes INTEGER NOT NULL,
    search_s     REAL NOT NULL,        -- seconds spent proposing, compiling and verifying it
    compile_s    REAL NOT NULL,
    verify_s     REAL NOT NULL,
    elapsed_s    REAL NOT NULL,        -- since the run started
    UNIQUE (run_id, number)
);

-- Times here come from one final round, in which the winner and the vendor took turns.
CREATE TABLE winners (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so readers can cache by it
    gpu_id      INTEGER NOT NULL REFERENCES gpus,
    problem_id  INTEGER NOT NULL REFERENCES problems,
    run_id      INTEGER NOT NULL REFERENCES runs,
    config      TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    verified    INTEGER NOT NULL,      -- 0 if its space has no reference
    time_us     REAL NOT NULL,
    vendor      TEXT NOT NULL,
    vendor_us   REAL,
    floor_us    REAL,
    rel_error   REAL,
    disturbed   INTEGER NOT NULL,      -- 1 if another program was using the GPU
    flops       REAL,                  -- the problem's operations and least traffic, and how much
    bytes       REAL,                  -- of each the GPU can do in a second
    peak_flops  REAL,
    peak_bytes  REAL,
    plan        TEXT NOT NULL,
    recipe      TEXT NOT NULL,         -- JSON: the target, options and names that NVRTC was given
    source      TEXT NOT NULL,
    cubin       BLOB NOT NULL,
    checksum    INTEGER NOT NULL,      -- 64-bit FNV-1a of the plan and then the cubin, signed
    kernels     TEXT NOT NULL,         -- JSON: what the compiler said that each entry uses
    ptx         TEXT NOT NULL,
    UNIQUE (problem_id, gpu_id)
);

-- The problems that a command has finished, kept until it has finished them all.
CREATE TABLE progress (
    command TEXT NOT NULL,             -- a digest of its flags and problems
    key     TEXT NOT NULL,
    result  TEXT NOT NULL,             -- as --json printed it
    PRIMARY KEY (command, key)
);

-- A kernel can pass once and fail later, so only its last trial counts.
CREATE VIEW last_trials AS
    SELECT runs.gpu_id, runs.problem_id, runs.cache, runs.started, trials.*,
           max(started || uid || printf('%09d', number)) AS position
    FROM trials JOIN runs ON runs.id = trials.run_id
    GROUP BY runs.gpu_id, runs.problem_id, runs.cache, trials.config, trials.fingerprint;

CREATE VIEW family_bests AS
    SELECT gpus.name AS gpu, problems.key AS problem, cache, family, config, min(time_us) AS time_us
    FROM last_trials JOIN gpus ON gpus.id = gpu_id JOIN problems ON problems.id = problem_id
    WHERE outcome = 'ok'
    GROUP BY gpu_id, problem_id, cache, family;
